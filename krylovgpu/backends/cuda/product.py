"""Products of two sparse matrices: the pattern once, and the values as often as they change."""

import math

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.counting import prefix_sum
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.sources import THREADS

_THREADS_TO_FILL_DEVICE = 2**18


def pattern(left: Csr, right: Csr, most_entries: int) -> Csr | None:
    # On meshes, a row of the product has about twice the root of its number of terms.
    terms = left.mean_length * right.mean_length
    lanes = lanes_for(max(2, 2 / 3 * math.sqrt(terms), left.mean_length / 16))
    narrow = RowKernels("product_pattern", left.n, NO_VALUES, lanes).narrow_rows
    factors = (left.indptr, left.indices, right.indptr, right.indices)
    counts = cupy.empty(left.n, np.int32)
    narrow(*factors, counts, None)
    indptr, nnz, least, _ = prefix_sum(counts)
    if has_wide_rows := least < 0:
        rows = cupy.flatnonzero(counts < 0)
        wide = Kernels("product_pattern", len(rows) * THREADS, NO_VALUES).wide_rows
        wide(*factors, right.width, counts, None, rows)
        indptr, nnz, *_ = prefix_sum(counts)
    if nnz > most_entries:
        return None
    indices = cupy.empty(nnz, np.int32)
    if nnz:
        narrow(*factors, indptr, indices)
    if nnz and has_wide_rows:
        wide(*factors, right.width, indptr, indices, rows)
    return Csr(indptr, indices, indices[:0], columns=right.width)


def values(left: Csr, right: Csr, pattern: Csr) -> Array:
    lanes = lanes_for(max(0.9 * right.mean_length, pattern.mean_length / 3))
    spare_threads = _THREADS_TO_FILL_DEVICE // max(left.n * lanes, 1)
    parts = max(1, min(spare_threads, int(left.mean_length / lanes), 32))
    sums = cupy.empty((parts, pattern.nnz), left.dtype)
    RowKernels("product_values", left.n * parts, left.dtype, lanes).multiply(
        parts,
        *(left.indptr, left.indices, left.values),
        *(right.indptr, right.indices, right.values),
        *(pattern.indptr, pattern.indices, pattern.nnz, sums),
    )
    return sums[0] if parts == 1 else sums.sum(axis=0)
