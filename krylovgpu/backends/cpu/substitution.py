"""Forward and backward substitution; the twin of `substitution.cu`.

Rows are stored in the order in which they are solved, divided by their diagonal entry, in strips:
one column index a block. With blocks, a row's last strip is its own block, padded with zeros.
"""

import numpy as np
from numba import prange

from krylovgpu.backends.cpu import schedule
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import fusing, serial, thread_shares, threaded
from krylovgpu.backends.protocol import Array, Csr, TriangleLayout, narrowed


class Substitution:
    def __init__(self, csr: Csr, layout: TriangleLayout) -> None:
        block, lower = layout.block, layout.lower
        self._source, self._layout = unsigned_arrays(csr)[:2], layout
        lengths = np.diff(csr.indptr)[:: 1 if lower else -1] - (not layout.unit)
        pointers = np.zeros(csr.n + 1, np.uint32)
        pointers[1:] = np.cumsum(lengths if block == 1 else lengths // block + 1)
        columns = np.empty(pointers[-1], np.uint32)
        weights = np.zeros(
            len(columns) * block, narrowed(csr.dtype) if layout.single else csr.dtype
        )
        # The block size is passed as a tuple's length, which Numba compiles as a constant.
        self._rows = (lower, (0,) * block, pointers, columns, weights, np.ones(csr.n, csr.dtype))
        self.set_values(csr.values)
        self._schedule = schedule.plan(pointers, columns, lower, block)
        self._shares = thread_shares()

    def set_values(self, values: Array) -> None:
        _fill(*self._source, values, self._layout.unit, *self._rows)

    def solve(self, b: Array, x: Array) -> None:
        if self._schedule is None:
            _solve_tasks(np.array([[0, len(b)]]), 0, 1, *self._rows, b, x)
        else:
            _solve_stages(self._shares, *self._schedule, *self._rows, b, x)


@serial
def _fill(
    indptr: Array,
    indices: Array,
    values: Array,
    unit: bool,
    lower: bool,
    shape: tuple[int, ...],
    pointers: Array,
    columns: Array,
    weights: Array,
    inverses: Array,
) -> None:
    n, block = len(inverses), len(shape)
    for step in range(n):
        row = step if lower else n - 1 - step
        first, end = np.int64(indptr[row]), np.int64(indptr[row + 1])
        if not unit:
            inverses[step] = 1 / values[end - 1 if lower else first]
        # From the far end, so that the entry that waits on the previous row comes last.
        for taken in range(end - first - (not unit)):
            place = np.uint64(first + taken if lower else end - 1 - taken)
            strip, within = np.int64(pointers[step]) + taken // block, indices[place] % block
            columns[np.uint64(strip)] = indices[place] - within
            weights[np.uint64(strip * block + within)] = values[place] * inverses[step]
        if block > 1:
            columns[pointers[step + 1] - 1] = row - row % block


@fusing
def _solve_tasks(
    tasks: Array,
    first_task: int,
    end_task: int,
    lower: bool,
    shape: tuple[int, ...],
    pointers: Array,
    columns: Array,
    weights: Array,
    inverses: Array,
    b: Array,
    x: Array,
) -> None:
    block, one, last_row = np.uint64(len(shape)), np.uint64(1), np.uint64(len(b) - 1)
    for task in range(first_task, end_task):
        for step in range(np.uint64(tasks[task, 0]), np.uint64(tasks[task, 1])):
            row = step if lower else last_row - step
            if block > one and step % block == 0:  # padding must not meet a stale NaN
                for c in range(block):
                    x[row + c if lower else row - c] = 0
            strips = range(np.uint64(pointers[step]), np.uint64(pointers[step + one]))
            if b.ndim == 1:
                total = inverses[step] * b[row]
                for k in strips:
                    part = weights[k * block] * x[columns[k]]
                    for c in range(one, block):
                        part += weights[k * block + c] * x[columns[k] + c]
                    total -= part
                x[row] = total
            else:
                for j in range(b.shape[1]):
                    x[row, j] = inverses[step] * b[row, j]
                for k in strips:
                    for c in range(block):
                        weight, column = weights[k * block + c], columns[k] + c
                        for j in range(b.shape[1] if column != row else 0):
                            x[row, j] -= weight * x[column, j]


@threaded(reorder_sums=False)
def _solve_stages(
    shares: Array,
    tasks: Array,
    stages: Array,
    lower: bool,
    shape: tuple[int, ...],
    pointers: Array,
    columns: Array,
    weights: Array,
    inverses: Array,
    b: Array,
    x: Array,
) -> None:
    for stage in range(len(stages)):
        first, count = stages[stage, 0], stages[stage, 1] - stages[stage, 0]
        if stages[stage, 2]:
            for share in prange(len(shares)):
                begin = first + count * np.int64(share) // len(shares)
                end = first + count * (np.int64(share) + 1) // len(shares)
                _solve_tasks(
                    tasks, begin, end, lower, shape, pointers, columns, weights, inverses, b, x
                )
        else:
            _solve_tasks(
                tasks,
                first,
                first + count,
                lower,
                shape,
                pointers,
                columns,
                weights,
                inverses,
                b,
                x,
            )
