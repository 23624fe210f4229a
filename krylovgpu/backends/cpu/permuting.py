"""New patterns from old: permutations, triangles and transposes."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import serial


def permute(csr: Csr, order: Array, position: Array) -> Csr:
    sources = np.arange(csr.nnz, dtype=np.int32)
    permuted = sp.csr_array((sources, position[csr.indices], csr.indptr), (csr.n, csr.n))[order]
    permuted.sort_indices()
    return from_scipy(permuted)


def transpose(csr: Csr) -> Csr:
    by_columns = sp.csr_array((csr.values, csr.indices, csr.indptr), (csr.n, csr.width)).tocsc()
    return replace(from_scipy(by_columns), columns=csr.n)


def from_scipy(matrix: sp.csr_array) -> Csr:
    indptr, indices = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return Csr(indptr, indices, matrix.data)


def triangle(csr: Csr, lower: bool, strict: bool) -> Csr:
    return Csr(*_triangle(*unsigned_arrays(csr)[:2], lower, strict))


@serial
def _triangle(indptr: Array, indices: Array, lower: bool, strict: bool) -> tuple[Array, ...]:
    n = len(indptr) - 1
    pointers, firsts = np.zeros(n + 1, np.int32), np.empty(n, np.uint32)
    for row in range(n):
        # The entries left of this column are a lower triangle's, or all that an upper one drops.
        border, left = row + (lower != strict), 0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            left += indices[k] < border
        firsts[row] = indptr[row] if lower else indptr[row] + left
        pointers[row + 1] = pointers[row] + (left if lower else indptr[row + 1] - firsts[row])
    columns, sources = np.empty(pointers[n], np.int32), np.empty(pointers[n], np.int32)
    for row in range(n):
        source = np.uint64(firsts[row])
        for k in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            columns[k], sources[k] = indices[source], source
            source += np.uint64(1)
    return pointers, columns, sources
