"""Reading a whole file: its matrix, then its right-hand sides."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from krylovgpu.io.faults import FormatError
from krylovgpu.io.harwell_boeing.cards import Cards
from krylovgpu.io.harwell_boeing.fortran import Format
from krylovgpu.io.harwell_boeing.header import Header, RightHandSides, read_header
from krylovgpu.io.source import Arrays, Source
from krylovgpu.io.structure import check_indices, check_pointers
from krylovgpu.io.symmetry import Entries, whole_matrix


def read(source: Source) -> Arrays:
    """Read the matrix, and the right-hand sides if there are any."""
    with source.text() as text:
        cards = Cards(text)
        header = read_header(cards, source.capacity)
        arrays = {
            "A": _read_sparse(
                cards, header, header.shape[1], header.entries, header.values, header.symmetry
            )
        }
        if header.right_hand_sides:
            arrays["b"] = _read_right_hand_sides(cards, header, header.right_hand_sides)
        cards.check_end()
    return arrays


def _read_sparse(
    cards: Cards, header: Header, columns: int, entries: int, form: Format | None, symmetry: str
) -> csr_array:
    pointers = cards.read(header.pointers, columns + 1, "column pointers")
    check_pointers(pointers, entries, "column", first=1)
    row = cards.read(header.indices, entries, "row indices")
    check_indices(row, header.shape[0], "row", first=1)
    column = np.repeat(np.arange(columns, dtype=np.int32), np.diff(pointers).astype(np.intp))
    values = _read_values(cards, header, form, entries, "values") if form else np.ones(entries)
    stored = Entries((row.astype(np.int32) - 1, column), values)
    return whole_matrix(stored, (header.shape[0], columns), symmetry, pattern=form is None)


def _read_values(cards: Cards, header: Header, form: Format, count: int, what: str) -> NDArray[Any]:
    return cards.read(form, count * header.parts, what).view(header.dtype)


def _read_right_hand_sides(cards: Cards, header: Header, sides: RightHandSides) -> Any:
    rows, first_line = header.shape[0], cards.line
    sparse = None
    if sides.sparse_entries is not None:
        sparse = _read_sparse(
            cards, header, sides.count, sides.sparse_entries, sides.values, "general"
        )
    # Guesses and solutions are read too, so that a file cut off among them is noticed.
    vectors = sides.count * sides.full_blocks
    if not vectors:
        return sparse
    # The standard starts a line for each block; some writers do for each vector, or only once.
    for together in (sides.count, 1, vectors):
        lines = vectors // together * sides.values.lines_for(together * rows * header.parts)
        if cards.line + lines == first_line + sides.lines:
            break
    else:
        together = sides.count
    if sides.count > 1 and sides.full_blocks > 1 and together == 1 and sparse is None:
        raise FormatError(
            "the file is ambiguous: its right-hand sides, guesses and solutions are not in the "
            "standard's blocks, so their order is unknown"
        )
    pieces = [
        _read_values(cards, header, sides.values, together * rows, "right-hand sides")
        for _ in range(vectors // together)
    ]
    if sparse is not None:
        return sparse
    return np.concatenate(pieces).reshape(vectors, rows)[: sides.count].T
