"""Set-up kernels that search a sparsity pattern; the twin of `structure.cu`."""

import math

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.threads import Rows, inlined, serial


@inlined
def find(indptr: Array, indices: Array, row: int, column: int) -> int:
    """Where (row, column) is stored, or −1."""
    low, end = np.uint64(indptr[row]), np.uint64(indptr[row + np.uint32(1)])
    high, one = end, np.uint64(1)
    while high - low > np.uint64(16):
        middle = (low + high) >> one
        if indices[middle] < column:
            low = middle + one
        else:
            high = middle
    while low < high and indices[low] < column:  # short rows, whose branches are predictable
        low += one
    found = indices[low] == column if low < end else False
    return int(np.int64(low)) if found else -1


@serial
def is_canonical(indptr: Array, indices: Array) -> bool:
    n, valid = len(indptr) - 1, indptr[0] == 0 and indptr[-1] == len(indices)
    for row in range(n):
        valid &= indptr[row] <= indptr[row + 1]
    for row in range(n if valid else 0):
        previous = -1
        for k in entries(indptr, row):
            valid &= previous < indices[k]
            previous = indices[k]
        valid &= previous < n
    return valid


@serial
def locate(indptr: Array, indices: Array, rows: Array, columns: Array, positions: Array) -> None:
    for k in range(len(rows)):
        positions[k] = find(indptr, indices, np.uint32(rows[k]), columns[k])


@serial
def take(part: Rows, values: Array, positions: Array, out: Array) -> None:
    for k in range(np.uint64(part[0]), np.uint64(part[1])):
        out[k] = values[np.uint32(positions[k])] if positions[k] >= 0 else 0


@serial
def compare_halves(
    rows: Rows, indptr: Array, indices: Array, values: Array, tolerance: float, cursors: Array
) -> tuple[bool, int]:
    """The usual case with no search: the mirrors in a row are met from left to right.

    `cursors` start as a copy of `indptr`.

    Returns whether an entry on or above the diagonal differs from its mirror or has none, and how
    many more entries it met above than below.
    """
    surplus = 0
    for row in range(*rows):
        for k in entries(indptr, row):
            column = indices[k]
            surplus += int(column > row) - int(column < row)
            if column < row:
                continue
            at, end = np.uint64(cursors[column]), np.uint64(indptr[column + np.uint32(1)])
            while at < end and indices[at] < row:
                at += np.uint64(1)
            if at == end or indices[at] != row:
                return True, surplus
            cursors[column], gap = at + np.uint64(1), abs(values[k] - values[at].conjugate())
            if gap > tolerance * min(abs(values[k]), abs(values[at])):
                mine = _root_of_diagonal(indptr, indices, values, np.uint32(row))
                if gap > tolerance * mine * _root_of_diagonal(indptr, indices, values, column):
                    return True, surplus
    return False, surplus


@serial
def first_asymmetry(
    rows: Rows, indptr: Array, indices: Array, values: Array, tolerance: float
) -> int:
    """The position of the first asymmetric entry in these rows, or the number of entries."""
    for row in range(*rows):
        for k in entries(indptr, row):
            column = indices[k]
            mirror = find(indptr, indices, column, row)
            gap = abs(values[k] - values[mirror].conjugate() if mirror >= 0 else values[k])
            if gap > tolerance * abs(values[k]):  # only then is the diagonal looked up
                mine = _root_of_diagonal(indptr, indices, values, np.uint32(row))
                if gap > tolerance * mine * _root_of_diagonal(indptr, indices, values, column):
                    return int(np.int64(k))
    return len(indices)


@serial
def _root_of_diagonal(indptr: Array, indices: Array, values: Array, row: int) -> float:
    at = find(indptr, indices, row, row)
    return math.sqrt(abs(values[at])) if at >= 0 else 0.0
