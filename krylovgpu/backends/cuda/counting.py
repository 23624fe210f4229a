"""Prefix sums, and the transpose that they give, in few launches; see `counting.cu`."""

from typing import NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.cuda.sources import THREADS

_COUNTS_A_SHARE, _MOST_SHARES = 4096, 1024
_LONGEST_RANKED_ROW = 1024  # ranking takes the square of a row's length


class PrefixSum(NamedTuple):
    """`total` is right even if it is too large for `indptr`. The two extremes include 0."""

    indptr: Array
    total: int
    least: int
    greatest: int


def prefix_sum(counts: Array) -> PrefixSum:
    """From 0 on, in 32 bits. A negative count adds nothing."""
    count = min(len(counts) // _COUNTS_A_SHARE + 1, _MOST_SHARES)
    kernels = Kernels("counting", count * THREADS, NO_VALUES)
    indptr = cupy.empty(len(counts) + 1, np.int32)
    report, shares = Report(count, 3), cupy.empty(count, np.int64) if count > 1 else None
    if count > 1:
        kernels.sum_shares(len(counts), counts, shares)
    kernels.accumulate(len(counts), counts, shares, indptr, report.pointer)
    total, below_zero, greatest = report.read().max(axis=0).tolist()
    return PrefixSum(indptr, total, -below_zero, greatest)


def transposed_positions(csr: Csr) -> Csr:
    counts, arrivals = cupy.zeros(csr.width, np.int32), cupy.empty(csr.nnz, np.int32)
    Kernels("counting", csr.nnz, NO_VALUES).count_columns(csr.indices, counts, arrivals)
    indptr, *_, longest = prefix_sum(counts)
    if longest > _LONGEST_RANKED_ROW:
        positions = cupy.argsort(csr.indices).astype(np.int32)  # stable
        rows = cupy.searchsorted(csr.indptr, positions, "right").astype(np.int32) - 1
        return Csr(indptr, rows, positions, columns=csr.n)
    unsorted = cupy.empty((csr.nnz, 2), np.int32)
    by_rows = RowKernels("counting", csr.n, NO_VALUES, lanes_for(csr.mean_length / 2))
    by_rows.scatter(csr.indptr, csr.indices, arrivals, indptr, unsorted)
    rows, positions = arrivals, cupy.empty_like(arrivals)
    lanes = lanes_for(csr.nnz / max(csr.width, 1) / 2)
    RowKernels("counting", csr.width, NO_VALUES, lanes).sort_rows(indptr, unsorted, rows, positions)
    return Csr(indptr, rows, positions, columns=csr.n)
