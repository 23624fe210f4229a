"""Products of two sparse matrices: the pattern once, and the values as often as they change."""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.common import chunk_count
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import serial, thread_shares, threaded

_LONGEST_INSERTION_SORT = 48


def pattern(left: Csr, right: Csr, most_entries: int) -> Csr | None:
    factors = (*unsigned_arrays(left)[:2], *unsigned_arrays(right)[:2], right.width)
    ends = np.zeros(left.n + 1, np.int64)
    _pattern(_shares(left), *factors, ends, np.empty(0, np.uint32))
    np.cumsum(ends, out=ends)
    if ends[-1] > most_entries:
        return None
    indices = np.empty(ends[-1], np.int32)
    _pattern(_shares(left), *factors, ends, indices.view(np.uint32))
    return Csr(ends.astype(np.int32), indices, indices[:0], columns=right.width)


def values(left: Csr, right: Csr, pattern: Csr) -> Array:
    out = np.empty(pattern.nnz, left.dtype)
    factors = (unsigned_arrays(left), unsigned_arrays(right), right.width)
    _values(_shares(left), *factors, unsigned_arrays(pattern.with_values(out)))
    return out


def _shares(left: Csr) -> Array:
    """Each share of the rows needs an array as wide as the product, so there are few."""
    return thread_shares()[: chunk_count(left.nnz // 16) + 1]


@threaded(reorder_sums=False)
def _pattern(
    shares: Array,
    left_indptr: Array,
    left_indices: Array,
    right_indptr: Array,
    right_indices: Array,
    width: int,
    ends: Array,
    indices: Array,
) -> None:
    for share in prange(len(shares)):
        rows = _share_of(np.int64(share), len(shares), len(ends) - 1)
        _gather(rows, left_indptr, left_indices, right_indptr, right_indices, width, ends, indices)


@serial
def _share_of(share: int, shares: int, n: int) -> tuple[int, int]:
    return share * n // shares, (share + 1) * n // shares


@serial
def _gather(
    rows: tuple[int, int],
    left_indptr: Array,
    left_indices: Array,
    right_indptr: Array,
    right_indices: Array,
    width: int,
    ends: Array,
    indices: Array,
) -> None:
    """With no room in `indices`, count each row's columns into `ends`; else write them in order."""
    seen_by, found = np.zeros(width, np.int32), np.empty(width + 1, np.uint32)
    for row in range(rows[0], rows[1]):
        count = np.uint64(0)
        for k in range(left_indptr[row], left_indptr[row + 1]):
            middle = left_indices[k]
            for at in range(right_indptr[middle], right_indptr[middle + np.uint32(1)]):
                column = found[count] = right_indices[at]
                count += np.uint64(seen_by[column] != row + 1)
                seen_by[column] = row + 1
        if len(indices):
            _write_sorted(found, np.int64(count), indices, ends[row])
        else:
            ends[row + 1] = count


@serial
def _write_sorted(found: Array, count: int, out: Array, first: int) -> None:
    """Shell sort, which for short rows is insertion sort; NumPy's takes seconds to compile."""
    gap = 1 if count <= _LONGEST_INSERTION_SORT else count // 3
    while gap:
        for k in range(gap, count):
            column, position = found[k], k
            while position >= gap and found[position - gap] > column:
                found[position] = found[position - gap]
                position -= gap
            found[position] = column
        gap = 0 if gap == 1 else max(1, gap * 4 // 11)
    for k in range(count):
        out[first + k] = found[k]


@threaded(reorder_sums=False)
def _values(shares: Array, left: Array, right: Array, width: int, out: Array) -> None:
    for share in prange(len(shares)):
        _sum_rows(_share_of(np.int64(share), len(shares), len(out[0]) - 1), left, right, width, out)


@serial
def _sum_rows(rows: tuple[int, int], left: Array, right: Array, width: int, out: Array) -> None:
    (left_indptr, left_indices, left_values), (right_indptr, right_indices, right_values) = (
        left,
        right,
    )
    indptr, indices, values = out
    sums = np.zeros(width, values.dtype)
    for row in range(rows[0], rows[1]):
        for k in range(left_indptr[row], left_indptr[row + 1]):
            middle, factor = left_indices[k], left_values[k]
            for at in range(right_indptr[middle], right_indptr[middle + np.uint32(1)]):
                sums[right_indices[at]] += factor * right_values[at]
        for k in range(indptr[row], indptr[row + 1]):
            values[k], sums[indices[k]] = sums[indices[k]], 0
