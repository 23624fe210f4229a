"""Prefix sums in few launches; see `counting.cu`."""

from typing import NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.cuda.sources import THREADS

_COUNTS_A_SHARE, _MOST_SHARES = 4096, 1024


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


def empty_pattern(lengths: Array, columns: int) -> Csr:
    indptr, nnz, _, longest = prefix_sum(lengths)
    indices = cupy.empty(nnz, np.int32)
    return Csr.ours(indptr, indices, indices[:0], columns, longest)
