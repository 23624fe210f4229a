"""From the entries of a Matrix Market file to the whole matrix or vector."""

from typing import Any

import numpy as np

from krylovgpu.io.faults import FormatError
from krylovgpu.io.matrix_market.header import Header
from krylovgpu.io.symmetry import Entries, whole_matrix


def assemble(header: Header, entries: Entries) -> Any:
    """Place the entries: a vector or a general array is dense, and anything else CSR."""
    if header.is_vector:
        if header.layout == "array":
            return entries.values
        vector = np.zeros(header.shape[0], header.dtype)
        with np.errstate(over="ignore"):
            np.add.at(vector, entries.indices[0], entries.values)
        return vector
    if header.layout == "coordinate":
        if not header.states_symmetry and header.shape[0] == header.shape[1]:
            _refuse_one_triangle(entries)
        return whole_matrix(entries, header.shape, header.symmetry, header.field == "pattern")
    if header.symmetry == "general":
        return entries.values.reshape(header.shape, order="F")
    return whole_matrix(_locate_nonzeros(header, entries), header.shape, header.symmetry, False)


def _refuse_one_triangle(entries: Entries) -> None:
    row, column = entries.indices
    if (row > column).any() != (row < column).any():
        raise FormatError(
            "the file is ambiguous: its banner states no symmetry, and its entries lie in one "
            "triangle; end the banner with general, symmetric, skew-symmetric or hermitian"
        )


def _locate_nonzeros(header: Header, entries: Entries) -> Entries:
    # The array runs down each column's part of the lower triangle in turn.
    rows, position = header.shape[0], np.flatnonzero(entries.values)
    column_end = np.cumsum(np.arange(rows, 0, -1) - (header.symmetry == "skew-symmetric"))
    column = np.searchsorted(column_end, position, side="right")
    row = rows - (column_end[column] - position)
    return Entries((row.astype(np.int32), column.astype(np.int32)), entries.values[position])
