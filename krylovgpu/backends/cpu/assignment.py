"""Matching rows to columns at the least cost, in passes that each take about linear time.

An auction with shrinking increments does most of it: D. P. Bertsekas, Ann. Oper. Res. 14 (1988).
Along chains it would take quadratic time, so it is cut short, and the primal-dual method ends the
work. That lowers the slacks by shortest paths from all free rows at once, and then searches the
entries that have none: A. Pothen and C.-J. Fan, ACM Trans. Math. Software 16 (1990). SciPy's
solvers treat one row at a time, which is quadratic on random patterns, and cannot be interrupted.
"""

import heapq

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.threads import serial

_FAR = 2**62
_INCREMENTS = (16, 4, 1)
_BIDS_A_ROW, _ENTRIES_A_CALL = 30, 2**22  # in each auction; between two looks for Ctrl-C
_LEAST_GAIN = 0.05  # of the free rows, for another search to be worth more than new slacks


def any_matching(indptr: Array, indices: Array, columns: Array) -> None:
    """Fill in the −1 among the rows' `columns`, as far as possible, by moving others if need be."""
    pattern, slacks = _in_one_type(indptr, indices), np.zeros(len(indices), np.int64)
    rows, is_backward = _rows_of(columns), False
    while columns.min(initial=0) < 0 and _augment(*pattern, slacks, columns, rows, is_backward):
        is_backward = not is_backward  # so that no entry is always tried last


def cheapest_matching(indptr: Array, indices: Array, costs: Array) -> Array:
    """Each row's column, at most 1 a row above the least cost. A full matching must exist."""
    pattern, costs, n = _in_one_type(indptr, indices), costs.astype(np.int64), len(indptr) - 1
    prices = np.zeros(n, np.int64)
    for increment in _INCREMENTS:
        rows, bidders, count = np.full(n, -1), np.arange(n)[::-1].copy(), n
        for _ in range(1 + _BIDS_A_ROW * len(indices) // _ENTRIES_A_CALL):
            work = min(_ENTRIES_A_CALL, _BIDS_A_ROW * len(indices))
            count = _bid(*pattern, costs, increment, prices, rows, bidders, count, work)
    columns, owners = _rows_of(rows), np.repeat(np.arange(n), np.diff(indptr))
    slacks, is_backward = costs + prices[indices], False
    slacks -= np.minimum.reduceat(slacks, indptr[:-1])[owners]
    slacks[columns[owners] == indices] = 0
    while free := int((columns < 0).sum()):
        is_backward = not is_backward
        if _augment(*pattern, slacks, columns, rows, is_backward) < _LEAST_GAIN * free:
            _lower_slacks(*pattern, slacks, columns, rows)
    return columns


def _in_one_type(indptr: Array, indices: Array) -> tuple[Array, Array]:
    """Each other type would be compiled anew."""
    return indptr.astype(np.int32), indices.astype(np.int32)


def _rows_of(columns: Array) -> Array:
    rows = np.full(len(columns), -1)
    rows[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    return rows


@serial
def _bid(
    indptr: Array,
    indices: Array,
    costs: Array,
    increment: int,
    prices: Array,
    rows: Array,
    bidders: Array,
    count: int,
    work: int,
) -> int:
    """The last of `count` bidders takes its best column, until `work` entries have been read."""
    while count and work > 0:
        row, best, least, second = bidders[count - 1], 0, _FAR, _FAR
        for k in range(indptr[row], indptr[row + 1]):
            total = costs[k] + prices[indices[k]]
            second = min(second, max(least, total))
            if total < least:
                best, least = indices[k], total
        work -= indptr[row + 1] - indptr[row]
        prices[best] += min(second - least, 2**20) + increment
        bidders[count - 1], rows[best] = rows[best], row
        count -= bidders[count - 1] < 0
    return count


@serial
def _augment(
    indptr: Array, indices: Array, slacks: Array, columns: Array, rows: Array, is_backward: bool
) -> int:
    """Along paths of entries with no slack, which share no column. Returns their number."""
    n, gained = len(columns), 0
    is_seen, path, tried = np.zeros(n, np.bool_), np.empty(n + 1, np.int64), np.zeros(n, np.int64)
    for root in range(n):
        depth, end = (0 if columns[root] < 0 else -1), -1
        path[0] = root
        while depth >= 0 and end < 0:
            row = path[depth]
            first, last = indptr[row], indptr[row + 1]
            for k in range(first, last if tried[row] == 0 else first):
                if slacks[k] == 0 and rows[indices[k]] < 0:
                    end = indices[k]
                    break
            if end >= 0:
                break
            depth -= 1
            while tried[row] < last - first:
                k = last - 1 - tried[row] if is_backward else first + tried[row]
                tried[row] += 1
                if slacks[k] == 0 and not is_seen[indices[k]]:
                    is_seen[indices[k]] = True
                    depth += 2
                    path[depth] = rows[indices[k]]
                    break
        if end >= 0:
            gained, is_seen[end] = gained + 1, True
            for step in range(depth, -1, -1):
                row = path[step]
                rows[end] = row
                columns[row], end = end, columns[row]
    return gained


@serial
def _lower_slacks(
    indptr: Array, indices: Array, slacks: Array, columns: Array, rows: Array
) -> None:
    """Until a path with none leads to each free column that can be reached."""
    n, greatest = len(columns), 0
    of_rows, of_columns = np.full(n, _FAR), np.full(n, _FAR)  # distances from the free rows
    queue = [(0, root) for root in range(n) if columns[root] < 0]
    while queue:
        distance, row = heapq.heappop(queue)
        if of_rows[row] == _FAR:
            of_rows[row] = distance
            for k in range(indptr[row], indptr[row + 1]):
                column, further = indices[k], distance + slacks[k]
                if further < of_columns[column]:
                    of_columns[column], greatest = further, max(greatest, further)
                    if rows[column] >= 0:
                        heapq.heappush(queue, (further, rows[column]))
    for row in range(n):
        for k in range(indptr[row], indptr[row + 1]):
            slacks[k] += min(of_rows[row], greatest) - min(of_columns[indices[k]], greatest)
