"""A matrix as bare text: a row, a column and a value in each line."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_size
from krylovgpu.io.matrix_market import EXAMPLE_BANNER
from krylovgpu.io.source import Arrays, Source
from krylovgpu.io.symmetry import Entries, whole_matrix
from krylovgpu.io.text.table import Table, counts_rows, read_table

_NUMBER_OR_COMMENT = re.compile(r'[ \t"(\[]*[-+.]?[0-9#%]')
_ROLES = {
    "row": re.compile(r"i|r|row.*"),
    "column": re.compile(r"j|c|col.*"),
    "imaginary": re.compile(r"(.*_)?im(ag.*)?"),
}
_OR_DENSE = "write a row, a column and a value in each line, or save a dense matrix with numpy.save"


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` has a line that could belong to a table."""
    return any(map(_NUMBER_OR_COMMENT.match, head.decode("utf-8-sig", "replace").splitlines()))


def read(source: Source) -> Arrays:
    """Read triplets, which count from 0 if an index is 0 and else from 1."""
    table = read_table(source)
    columns = table.values[:, _column_order(table)]
    indices = columns[:, :2].real
    if (faulty := (columns[:, :2] != abs(indices.round())).any(axis=1)).any():
        raise FormatError(
            f"a row or column index is negative or not a whole number; {_OR_DENSE}",
            table.lines[faulty.argmax()],
        )
    values = columns[:, 2] + 1j * columns[:, 3] if columns.shape[1] == 4 else columns[:, 2].copy()
    _refuse_size_line(indices, values, table.lines[0])
    if (first := indices.min()) > 1:
        raise FormatError(
            "the file is ambiguous: no index is 0 or 1, so they may count from either; "
            "add a zero entry in the first row and column"
        )
    rows, width = (int(last - first) + 1 for last in indices.max(axis=0))
    check_size((rows, width), len(values), values.itemsize)
    entries = Entries(tuple((indices - first).T.astype(np.int32, order="C")), values)
    return {"A": whole_matrix(entries, (rows, width), "general", pattern=False)}


def _column_order(table: Table) -> list[int]:
    """The positions of the row, the column, the value and any imaginary part."""
    height, width = table.values.shape
    if width not in (3, 4):
        found = "a vector" if 1 in (height, width) else f"a table of {width} columns"
        raise FormatError(f"the file holds {found}, not a sparse matrix; {_OR_DENSE}")
    # Of two headings that fit, as in 'i, j, c', the first is meant.
    row, column, imaginary = (
        next((k for k, heading in enumerate(table.headings) if role.fullmatch(heading)), None)
        for role in _ROLES.values()
    )
    named = row is not None and column is not None
    if width == 4 and imaginary is None and (table.headings or counts_rows(table.values[:, 0])):
        raise FormatError(
            "the file is ambiguous: four columns may hold an index or a second matrix; keep "
            "three, or give complex values the heading 'row,col,real,imag'"
        )
    if not named and height in (1, width):
        heading = "row,col,value" if width == 3 else "row,col,real,imag"
        raise FormatError(
            f"the file is ambiguous: its {height} × {width} numbers may be dense or triplets; give "
            f"triplets the heading '{heading}', or save a dense matrix with numpy.save"
        )
    if not table.headings and (table.values[0] == np.arange(width)).all():
        raise FormatError(
            "the file is ambiguous: this line may be an entry, or the headings that pandas gives "
            "to columns without names; remove headings, or move an entry to the end",
            table.lines[0],
        )
    first = [row or 0, column or 0] if named else [0, 1]
    return first + sorted(set(range(width)) - set(first), key=lambda k: k == imaginary)


def _refuse_size_line(indices: NDArray[Any], values: NDArray[Any], line: int) -> None:
    if len(values) == 1 or (indices[1:] > indices[0]).any() or values[0].real < 1:
        return
    repeated = (indices[1:] == indices[0]).all(axis=1).any()
    if values[0] == len(values) - 1 or (repeated and values[0].real.is_integer()):
        raise FormatError(
            "the file is ambiguous: this line may be an entry, or the numbers of rows, columns "
            f"and entries; move an entry to the end, or begin with a line like {EXAMPLE_BANNER}",
            line,
        )
