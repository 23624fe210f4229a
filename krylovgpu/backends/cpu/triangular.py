"""Forward and backward substitution."""

import numpy as np

from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import serial
from krylovgpu.backends.protocol import Array, Csr


class Substitution:
    def __init__(self, csr: Csr, lower: bool, unit: bool) -> None:
        self._arrays = unsigned_arrays(csr)
        self._values = csr.values
        self._lower, self._unit = lower, unit

    def solve(self, b: Array, x: Array) -> None:
        (_forward if self._lower else _backward)(*self._arrays, self._unit, b, x)

    def set_values(self, values: Array) -> None:
        self._values[:] = values


@serial
def _forward(indptr: Array, indices: Array, values: Array, unit: bool, b: Array, x: Array) -> None:
    for row in range(len(b)):
        total = b[row]
        end = np.uint64(indptr[row + 1]) - np.uint64(not unit)
        for k in range(np.uint64(indptr[row]), end):
            total -= values[k] * x[indices[k]]
        x[row] = total if unit else total / values[end]


@serial
def _backward(indptr: Array, indices: Array, values: Array, unit: bool, b: Array, x: Array) -> None:
    for row in range(len(b) - 1, -1, -1):
        total = b[row]
        # From the right, so that the entry that waits on the previous row comes last.
        for k in range(np.int64(indptr[row + 1]) - 1, np.int64(indptr[row]) - unit, -1):
            total -= values[np.uint64(k)] * x[indices[np.uint64(k)]]
        x[row] = total if unit else total / values[indptr[row]]


def count_levels(csr: Csr, lower: bool) -> int:
    """The length of the longest chain of rows that depend on one another."""
    depth = np.zeros(csr.n, np.int32)
    _fill_depths(csr.indptr, csr.indices, lower, depth)
    return int(depth.max(initial=0))


@serial
def _fill_depths(indptr: Array, indices: Array, lower: bool, depth: Array) -> None:
    for step in range(len(depth)):
        row = step if lower else len(depth) - 1 - step
        deepest = 0
        for k in range(indptr[row], indptr[row + 1]):
            deepest = max(deepest, depth[indices[k]])
        depth[row] = deepest + 1
