"""From the entries of a Matrix Market file to the whole matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from krylovgpu.io.files import FormatError
from krylovgpu.io.limits import check_size
from krylovgpu.io.matrix_market.header import Header


class Entries(NamedTuple):
    """Values in the file's order, with their rows and columns from 0; an array has no indices."""

    indices: tuple[NDArray[np.int32], ...]
    values: NDArray[Any]


def assemble(header: Header, entries: Entries) -> csr_array:
    """Place the entries, fill in the triangle that symmetry implies, and sum duplicates."""
    if header.layout == "array":
        entries = _locate_nonzeros(header, entries)
    if header.symmetry != "general":
        entries = _mirror(header, entries)
    matrix = coo_array((entries.values, entries.indices), shape=header.shape).tocsr()
    if header.field == "pattern":
        matrix.data[:] = 1
    return matrix


def _locate_nonzeros(header: Header, entries: Entries) -> Entries:
    # An array runs down each column in turn: all of it, or its part of the lower triangle.
    rows, position = header.shape[0], np.flatnonzero(entries.values)
    if header.symmetry == "general":
        column, row = np.divmod(position, rows)
    else:
        column_end = np.cumsum(np.arange(rows, 0, -1) - (header.symmetry == "skew-symmetric"))
        column = np.searchsorted(column_end, position, side="right")
        row = rows - (column_end[column] - position)
    return Entries((row.astype(np.int32), column.astype(np.int32)), entries.values[position])


def _mirror(header: Header, entries: Entries) -> Entries:
    (row, column), values = entries
    _check_one_triangle(header, row, column)
    off_diagonal = row != column
    mirrored = values[off_diagonal]
    check_size(header.shape, values.size + mirrored.size, values.itemsize, line=None)
    if header.symmetry == "hermitian":
        mirrored = mirrored.conj()
    elif header.symmetry == "skew-symmetric":
        mirrored = -mirrored
        if (diagonal := row[~off_diagonal & (values != 0)] + 1).size:
            raise FormatError(
                f"entry ({diagonal[0]}, {diagonal[0]}) is not zero, but the banner says "
                "'skew-symmetric', which means a zero diagonal"
            )
    indices = np.append(row, column[off_diagonal]), np.append(column, row[off_diagonal])
    return Entries(indices, np.append(values, mirrored))


def _check_one_triangle(header: Header, row: NDArray[np.int32], column: NDArray[np.int32]) -> None:
    # Either triangle will do, or a mix: only an entry that meets its mirror image is ambiguous.
    lower, upper = row > column, row < column
    if not (lower.any() and upper.any()):
        return
    n = np.int64(header.shape[0])
    below, above = row[lower] * n + column[lower], column[upper] * n + row[upper]
    if (twice := below[np.isin(below, above)]).size:
        i, j = twice[0] // n + 1, twice[0] % n + 1
        raise FormatError(
            f"entries ({i}, {j}) and ({j}, {i}) are both given, but a '{header.symmetry}' file "
            "stores only one triangle; if it holds both triangles, write 'general' in the banner"
        )
