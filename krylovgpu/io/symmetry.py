"""From the one triangle that a file stores to the whole matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_size


class Entries(NamedTuple):
    """Values in the file's order, with their rows and columns from 0, where the file has those."""

    indices: tuple[NDArray[np.int32], ...]
    values: NDArray[Any]


def check_symmetry(symmetry: str, shape: tuple[int, int], pattern: bool, line: int) -> None:
    """Refuse a header that announces a symmetry which its matrix cannot have."""
    if symmetry != "general" and shape[0] != shape[1]:
        raise FormatError(f"a {symmetry} matrix must be square, not {shape[0]} × {shape[1]}", line)
    if pattern and symmetry == "skew-symmetric":
        raise FormatError("a pattern has no values: it cannot be skew-symmetric", line)


def whole_matrix(
    entries: Entries, shape: tuple[int, int], symmetry: str, pattern: bool
) -> csr_array:
    """Fill in the triangle that `symmetry` implies, and sum duplicates unless in a pattern."""
    if symmetry != "general":
        entries = _mirror(entries, shape, symmetry)
    matrix = _compress(entries, shape)
    if pattern:
        matrix.data[:] = 1
    return matrix


def _compress(entries: Entries, shape: tuple[int, int]) -> csr_array:
    (row, column), values = entries
    if (row[1:] < row[:-1]).any():
        # The readers have checked the indices; the constructor would take four more passes.
        triplets = coo_array(shape, dtype=values.dtype)
        triplets.coords, triplets.data, triplets.has_canonical_format = (row, column), values, False
        return triplets.tocsr()
    # Entries that come row by row are in place already.
    pointers = np.zeros(shape[0] + 1, np.int32)
    last_in_row = np.flatnonzero(np.append(row[1:] != row[:-1], row.size > 0))
    pointers[row[last_in_row] + 1] = last_in_row + 1
    matrix = csr_array((values, column, np.maximum.accumulate(pointers, out=pointers)), shape)
    matrix.sum_duplicates()
    return matrix


def _mirror(entries: Entries, shape: tuple[int, int], symmetry: str) -> Entries:
    (row, column), values = entries
    _check_one_triangle(row, column, shape[0], symmetry)
    off_diagonal, stored = np.flatnonzero(row != column), values.size
    check_size(shape, stored + off_diagonal.size, values.itemsize)

    def extended(own: NDArray[Any], mirrored: NDArray[Any]) -> NDArray[Any]:
        both = np.empty(stored + off_diagonal.size, own.dtype)
        both[:stored] = own
        # Nothing is clipped, but only in that mode does NumPy write straight to `out`.
        mirrored.take(off_diagonal, out=both[stored:], mode="clip")
        return both

    whole = extended(values, values)
    if symmetry == "hermitian":
        np.conjugate(whole[stored:], out=whole[stored:])
    elif symmetry == "skew-symmetric":
        np.negative(whole[stored:], out=whole[stored:])
        if (diagonal := row[(row == column) & (values != 0)] + 1).size:
            raise FormatError(
                f"entry ({diagonal[0]}, {diagonal[0]}) is not zero, but the header says "
                "'skew-symmetric', which means a zero diagonal"
            )
    return Entries((extended(row, column), extended(column, row)), whole)


def _check_one_triangle(
    row: NDArray[np.int32], column: NDArray[np.int32], size: int, symmetry: str
) -> None:
    # Either triangle will do, or a mix: only an entry that meets its mirror image is ambiguous.
    lower, upper = row > column, row < column
    if not (lower.any() and upper.any()):
        return
    n = np.int64(size)
    below, above = row[lower] * n + column[lower], column[upper] * n + row[upper]
    if (twice := below[np.isin(below, above)]).size:
        i, j = twice[0] // n + 1, twice[0] % n + 1
        raise FormatError(
            f"entries ({i}, {j}) and ({j}, {i}) are both given, but a '{symmetry}' file stores "
            "only one triangle; if it holds both triangles, say so in its header: 'general' in "
            "Matrix Market, U as the second letter of a Harwell-Boeing type"
        )
