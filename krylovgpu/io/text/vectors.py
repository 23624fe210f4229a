"""Vectors as bare text: a number a line, a row, or a column for each vector."""

import re

import numpy as np

from krylovgpu.io.faults import FormatError
from krylovgpu.io.source import Arrays, Source
from krylovgpu.io.text.table import Table, counts_rows, read_table


def read(source: Source) -> Arrays:
    """Read the columns of a table, without those that are headed as its index."""
    table = read_table(source)
    if not all(map(counts_rows, table.index_columns.T)):
        raise FormatError(
            "the index column does not count the rows from 0 or 1, so the position of each value "
            "is in doubt; list every row in order, or remove the index"
        )
    if _is_hypre_vector(table):
        raise FormatError(
            "this is a vector in hypre's IJ format, of which each process writes a part; join the "
            "parts without their first lines, under the heading 'index value'"
        )
    if not table.index_columns.size and _is_numbered(table):
        raise FormatError(
            "the file is ambiguous: its first column counts the rows, and may be an index or a "
            "vector; give an index the heading 'index', or write a vector with decimal points"
        )
    return {"": table.values}


def _is_hypre_vector(table: Table) -> bool:
    # The first line holds the first and the last index; an index and a value follow in each line.
    values = table.values
    if values.shape[1] != 2 or len(values) < 3 or not re.match(r"[0-9]+ \S*\.", table.last_row):
        return False
    indices = values[0, 0] + np.arange(len(values) - 1)
    return bool(values[0, 1] == indices[-1] and (values[1:, 0] == indices).all())


def _is_numbered(table: Table) -> bool:
    first, others = table.values[:, 0], table.values[:, 1:]
    counts = len(first) > 2 and counts_rows(first)
    written_whole = re.match(r'\s*"?[0-9]+"?[\s,;]', table.last_row)
    return bool(counts and written_whole and (others != others.round()).any())
