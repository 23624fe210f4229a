"""Products of sparse matrices in one pass, by Gustavson's method."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.threads import Rows, by_rows, in_parallel, serial, shares_of

_LONGEST_INSERTION_SORT = 48
_SAMPLES_A_SHARE = 256


class _Rows(NamedTuple):
    """Rows that lie anywhere in `indices`, with their entries in any order. Values may be empty."""

    starts: Array
    ends: Array
    indices: Array
    values: Array

    @classmethod
    def of(cls, csr: Csr, values: Array) -> "_Rows":
        indptr = csr.indptr.view(np.uint32)
        return cls(indptr[:-1], indptr[1:], csr.indices.view(np.uint32), values)


def pattern(left: Csr, right: Csr, most_entries: int) -> Csr | None:
    none = np.empty(0)
    rows = _multiply(_Rows.of(left, none), _Rows.of(right, none), right.width, most_entries)
    return rows and _in_order(rows, right.width)


def triple(R: Csr, A: Csr, P: Csr, most_entries: tuple[int, int]) -> Csr | None:
    rows = _multiply(_Rows.of(A, A.values), _Rows.of(P, P.values), P.width, most_entries[0])
    rows = rows and _multiply(_Rows.of(R, R.values), rows, P.width, most_entries[1])
    return rows and _in_order(rows, P.width)


def _multiply(left: _Rows, right: _Rows, width: int, most_entries: int) -> _Rows | None:
    """Each thread gets room by a sample of its rows. If one runs out, the exact need is known."""
    n, has_values = len(left.starts), len(left.values) > 0
    shares, factors = shares_of(n, 4 * len(left.indices)), (tuple(left), tuple(right), width)
    starts, ends = np.empty(n, np.uint32), np.empty(n, np.uint32)
    rooms, nowhere = [], (starts, ends, left.indices[:0], left.values[:0])
    for first, end in shares:
        stride = (end - first) // _SAMPLES_A_SHARE | 1
        sampled = _gather((first, end), stride, *factors, nowhere, (0, 0))
        rooms.append(min(int(1.1 * stride * sampled), max(0, most_entries) // len(shares)))
    while True:
        bounds = np.cumsum([0, *rooms]).tolist()
        values = np.empty(bounds[-1] * has_values, left.values.dtype)
        out = (starts, ends, np.empty(bounds[-1], np.uint32), values)
        calls = [
            (rows, 1, *factors, out, tuple(bounds[k : k + 2])) for k, rows in enumerate(shares)
        ]
        needs = in_parallel(_gather, calls)
        if sum(needs) > most_entries:
            return None
        if all(need <= room for need, room in zip(needs, rooms, strict=True)):
            return _Rows(*out)
        rooms = needs
        del out, values, calls


@serial
def _gather(
    rows: Rows, stride: int, left: Array, right: Array, width: int, out: Array, room: Rows
) -> int:
    """Writes the rows that fit into `room`, and returns the number of entries in all."""
    left_starts, left_ends, left_indices, left_values = left
    right_starts, right_ends, right_indices, right_values = right
    starts, ends, indices, values = out
    seen_by, found = np.zeros(width, np.int32), np.empty(width + 1, np.uint32)
    sums, used = np.zeros(width if len(values) else 0, values.dtype), room[0]
    for row in range(rows[0], rows[1], stride):
        count = np.uint64(0)
        for k in range(left_starts[row], left_ends[row]):
            middle = left_indices[k]
            factor = left_values[k] if len(sums) else values.dtype.type(0)
            for at in range(right_starts[middle], right_ends[middle]):
                column = found[count] = right_indices[at]
                count += np.uint64(seen_by[column] != row + 1)
                seen_by[column] = row + 1
                if len(sums):
                    sums[column] += factor * right_values[at]
        first, used = np.uint64(used), used + int(np.int64(count))
        starts[row], ends[row] = first, used
        for k in range(count if used <= room[1] else np.uint64(0)):
            indices[first + k] = found[k]
            if len(sums):
                values[first + k], sums[found[k]] = sums[found[k]], 0
    return used - room[0]


def _in_order(rows: _Rows, width: int) -> Csr:
    indptr = np.zeros(len(rows.starts) + 1, np.int32)
    np.cumsum(rows.ends - rows.starts, out=indptr[1:])
    indices = np.empty(indptr[-1], np.int32)
    values = np.empty(len(indices) if len(rows.values) else 0, rows.values.dtype)
    by_rows(len(rows.starts), 4 * len(indices), _sort, tuple(rows), indptr, indices, values)
    return Csr.ours(indptr, indices, values, width, None)


@serial
def _sort(rows: Rows, loose: Array, indptr: Array, indices: Array, values: Array) -> None:
    """Shell sort, which for short rows is insertion sort; NumPy's takes seconds to compile."""
    starts, ends, old_indices, old_values = loose
    keys = np.empty(0, np.int64)  # a column, then its position
    for row in range(*rows):
        first, count = np.int64(starts[row]), np.int64(ends[row]) - np.int64(starts[row])
        if count > len(keys):
            keys = np.empty(2 * count, np.int64)
        for k in range(count):
            keys[k] = np.int64(old_indices[first + k]) << 32 | k
        gap = 1 if count <= _LONGEST_INSERTION_SORT else int(count) // 3
        while gap:
            for k in range(gap, count):
                key, position = keys[k], k
                while position >= gap and keys[position - gap] > key:
                    keys[position] = keys[position - gap]
                    position -= gap
                keys[position] = key
            gap = 0 if gap == 1 else max(1, gap * 4 // 11)
        for k in range(count):
            indices[indptr[row] + k] = keys[k] >> 32
            if len(values):
                values[indptr[row] + k] = old_values[first + (keys[k] & 0xFFFFFFFF)]
