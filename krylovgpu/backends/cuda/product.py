"""Products of sparse matrices; see `product.cu` and `block_product.cu`."""

import math
from typing import NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.launch import (
    NO_VALUES,
    GridKernels,
    Kernels,
    RowKernels,
    as_struct,
    lane_bits_for,
)
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.cuda.sources import THREADS

_FEW_ROWS = 4096  # a block for each then fills the device better than a group of lanes
_SAMPLES = 512
_SLOTS_A_LANE, _LARGEST_TABLE_BITS = 8, 10
_TALLY_WORDS = 8


class _Rows(NamedTuple):
    """`Rows` in `product.cu`. With no values, it is a pattern."""

    starts: Array
    ends: Array
    indices: Array
    values: Array
    width: int
    nnz: int
    longest: int = 0
    longest_unsorted: int = 0

    @classmethod
    def of(cls, csr: Csr, values: Array) -> "_Rows":
        return cls(csr.indptr[:-1], csr.indptr[1:], csr.indices, values, csr.width, csr.nnz)


def pattern(left: Csr, right: Csr, most_entries: int) -> Csr | None:
    rows = _multiply(_Rows.of(left, None), _Rows.of(right, None), most_entries)
    return rows and _in_order(rows)


def triple(R: Csr, A: Csr, P: Csr, most_entries: tuple[int, int]) -> Csr | None:
    rows = _multiply(_Rows.of(A, A.values), _Rows.of(P, P.values), most_entries[0])
    rows = rows and _multiply(_Rows.of(R, R.values), rows, most_entries[1])
    return rows and _in_order(rows)


def of_blocks(left: Csr, right: Csr, pattern: Csr) -> Csr:
    (height, inner), width = left.block, right.block[1]
    rows = cupy.empty(pattern.nnz, np.int32)
    Kernels("structure", pattern.nnz, NO_VALUES).entry_rows(pattern.indptr, pattern.n, rows)
    values = cupy.empty((pattern.nnz, height, width), left.dtype)
    Kernels(
        "block_product", pattern.nnz * width, left.dtype, BSR_ROWS=height, BSR_COLUMNS=inner
    ).multiply(
        *(width, left.indptr, left.indices, left.values),
        *(right.indptr, right.indices, right.values, rows, pattern.indices, values),
    )
    return pattern.with_values(values)


def _multiply(left: _Rows, right: _Rows, most_entries: int) -> _Rows | None:
    n, has_values = len(left.starts), left.values is not None
    dtype = left.values.dtype if has_values else NO_VALUES
    factors, kernels = (as_struct(*left[:4]), as_struct(*right[:4])), None
    if n <= _FEW_ROWS:
        capacity, table_bits = min(n * right.width, 2 * left.nnz), 0
    else:
        report = Report(_SAMPLES)
        Kernels("product", _SAMPLES * THREADS, dtype).sample_rows(
            n, *factors, right.width, report.pointer
        )
        capacity, table_bits = _plan(report.read(), n)
        lane_bits = max(2, lane_bits_for(0.9 * right.nnz / max(len(right.starts), 1)))
        lane_bits = max(lane_bits, lane_bits_for(2**table_bits / _SLOTS_A_LANE))
        table_bits = max(table_bits, lane_bits + 1)
        kernels = RowKernels("product", n, dtype, 1 << lane_bits)
    starts, ends = cupy.empty(n, np.int32), cupy.empty(n, np.int32)
    listed = cupy.empty(n, np.int32) if kernels else None
    capacity = max(1, min(capacity, most_entries))
    while True:
        indices = cupy.empty(capacity, np.int32)
        values = cupy.empty(capacity, dtype) if has_values else None
        tally, report = cupy.zeros(_TALLY_WORDS, np.int64), Report(2)
        out = (as_struct(starts, ends, indices, values), capacity, listed, tally)
        if kernels:
            kernels.narrow_rows(table_bits, n, *factors, *out)
        Kernels("product", n * THREADS, dtype).wide_rows(
            n, *factors, right.width, *out, report.pointer
        )
        nnz, longest = report.read().tolist()
        if nnz > most_entries:
            return None
        if nnz <= capacity:
            unsorted = 2**table_bits if kernels else 0
            return _Rows(starts, ends, indices, values, right.width, nnz, longest, unsorted)
        capacity = nnz
        del indices, values


def _plan(lengths: Array, n: int) -> tuple[int, int]:
    """The room for a product, and for a row of it in bits, from the lengths of a sample of rows."""
    lengths = np.sort(lengths)
    mean, long = float(lengths.sum()) / len(lengths), int(lengths[-len(lengths) // 100])
    error = math.sqrt(max(0, float(lengths @ lengths) / len(lengths) - mean**2) / len(lengths))
    table_bits = math.ceil(math.log2(max(2 * mean, 1.1 * long, 1)))
    return int(n * (1.02 * mean + 4 * error)), min(table_bits, _LARGEST_TABLE_BITS)


def _in_order(rows: _Rows) -> Csr:
    n, dtype = len(rows.starts), NO_VALUES if rows.values is None else rows.values.dtype
    indptr, indices = cupy.empty(n + 1, np.int32), cupy.empty(rows.nnz, np.int32)
    values = cupy.empty(0 if rows.values is None else rows.nnz, dtype)  # if empty, a null pointer
    lane_bits = lane_bits_for(rows.nnz / max(n, 1) / 3)
    GridKernels("product", n << lane_bits, dtype).sort_rows(
        n, lane_bits, rows.longest_unsorted, as_struct(*rows[:4]), indptr, indices, values
    )
    return Csr.ours(indptr, indices, values, rows.width, rows.longest)
