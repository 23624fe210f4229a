"""Products of sparse matrices; see `product.cu` and `block_product.cu`."""

import math
from typing import NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.cuda.launch import (
    NO_VALUES,
    GridKernels,
    Kernels,
    RowKernels,
    as_struct,
    lane_bits_for,
    lanes_for,
)
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.cuda.sources import THREADS

_FEW_ROWS = 4096  # a block for each then fills the device better than a group of lanes
_SAMPLES, _MOST_ERROR = 256, 0.08  # the error is that of their mean, and relative
_SLOTS_A_LANE, _LARGEST_TABLE_BITS = 8, 8
_LONGEST_NARROW_MEAN = 150
_TALLY_WORDS = 8


class _Rows(NamedTuple):
    """`struct` is `Rows` in `product.cu`, and `arrays` are those that it points to."""

    struct: Array
    arrays: tuple[Array, ...]
    dtype: DType | None  # a pattern has none
    n: int
    width: int
    nnz: int
    longest: int = 0
    longest_unsorted: int = 0

    @classmethod
    def of(cls, csr: Csr, with_values: bool) -> "_Rows":
        starts, values = csr.indptr.data.ptr, csr.values if with_values else None
        struct = as_struct(starts, starts + 4, csr.indices, values)
        return cls(struct, (), csr.dtype if with_values else None, csr.n, csr.width, csr.nnz)


def pattern(left: Csr, right: Csr, most_entries: int) -> Csr | None:
    rows = _multiply(_Rows.of(left, False), _Rows.of(right, False), most_entries)
    return rows and _in_order(rows)


def triple(R: Csr, A: Csr, P: Csr, most_entries: tuple[int, int]) -> Csr | None:
    rows = _multiply(_Rows.of(A, True), _Rows.of(P, True), most_entries[0])
    rows = rows and _multiply(_Rows.of(R, True), rows, most_entries[1])
    return rows and _in_order(rows)


def of_blocks(left: Csr, right: Csr, pattern: Csr) -> Csr:
    (height, inner), width = left.block, right.block[1]
    rows = cupy.empty(pattern.nnz, np.int32)
    Kernels("structure", pattern.nnz, NO_VALUES).entry_rows(pattern.indptr, pattern.n, rows)
    values = cupy.empty((pattern.nnz, height, width), left.dtype)
    shape = {"BSR_ROWS": height, "BSR_COLUMNS": inner, "BSR_WIDTH": width}
    Kernels("block_product", 32 * pattern.nnz, left.dtype, **shape).multiply(
        *(left.indptr, left.indices, left.values, right.indptr, right.indices, right.values),
        *(rows, pattern.indptr, pattern.indices, values),
    )
    return pattern.with_values(values)


def _multiply(left: _Rows, right: _Rows, most_entries: int) -> _Rows | None:
    n, factors = left.n, (left.struct, right.struct)
    dtype = NO_VALUES if left.dtype is None else left.dtype
    switch = {"WITH_VALUES": int(left.dtype is not None)}
    kernels = Kernels("product", n * THREADS, dtype, **switch)
    capacity, table_bits = min(n * right.width, 2 * left.nnz), 0
    if n > _FEW_ROWS and right.nnz:
        report = Report(_SAMPLES)
        kernels.sample_rows(_SAMPLES, n, *factors, right.width, report.pointer)
        capacity, table_bits = _plan(report.read().tolist(), n)
    if not 0 < capacity <= most_entries:
        capacity = 1  # the first pass only counts, which costs less than memory reserved in vain
    bounds = cupy.empty((3 if table_bits else 2) * n, np.int32)  # starts, ends and a list
    starts, ends, listed = (bounds.data.ptr + 4 * n * k for k in range(3))
    while True:
        indices = cupy.empty(capacity, np.int32)
        values = None if left.dtype is None else cupy.empty(capacity, dtype)
        struct, tally = as_struct(starts, ends, indices, values), cupy.zeros(_TALLY_WORDS, np.int64)
        out, report = (struct, capacity, listed if table_bits else None, tally), Report(2)
        if table_bits:
            lanes = lanes_for(max(4, 0.9 * right.nnz / right.n, 2**table_bits / _SLOTS_A_LANE))
            table_bits = max(table_bits, lanes.bit_length())
            RowKernels("product", n, dtype, lanes, **switch).narrow_rows(
                table_bits, n, *factors, *out
            )
        kernels.wide_rows(n, *factors, right.width, *out, report.pointer)
        nnz, longest = report.read().tolist()
        if nnz > most_entries:
            return None
        if nnz <= capacity:
            sizes = (n, right.width, nnz, longest, table_bits and 2**table_bits)
            return _Rows(struct, (bounds, indices, values), left.dtype, *sizes)
        capacity = nnz
        del indices, values


def _plan(lengths: list[int], n: int) -> tuple[int, int]:
    """From a sample of its rows, the room for a product and the bits of a table; or zeros."""
    lengths.sort()
    count = len(lengths)
    mean, long = sum(lengths) / count, lengths[-count // 100]
    error = math.sqrt(max(0, math.hypot(*lengths) ** 2 / count - mean**2) / count)
    table_bits = min(math.ceil(math.log2(max(2 * mean, 1.1 * long, 2))), _LARGEST_TABLE_BITS)
    room = int(n * (1.02 * mean + 4 * error)) if error <= _MOST_ERROR * mean else 0
    return room, table_bits if mean <= _LONGEST_NARROW_MEAN else 0


def _in_order(rows: _Rows) -> Csr:
    n, dtype = rows.n, NO_VALUES if rows.dtype is None else rows.dtype
    indptr, indices = cupy.empty(n + 1, np.int32), cupy.empty(rows.nnz, np.int32)
    values = cupy.empty(0 if rows.dtype is None else rows.nnz, dtype)
    lane_bits = lane_bits_for(rows.nnz / max(n, 1) / 3)
    GridKernels(
        "product", n << lane_bits, dtype, WITH_VALUES=int(rows.dtype is not None)
    ).sort_rows(n, lane_bits, rows.longest_unsorted, rows.struct, indptr, indices, values)
    return Csr.ours(indptr, indices, values, rows.width, rows.longest)
