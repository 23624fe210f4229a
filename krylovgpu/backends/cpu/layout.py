"""Where the entries of a stored matrix lie.

The storage is CSR, with two changes that leave every row to be summed from left to right.

A *run* is consecutive rows that repeat one pattern, each a column further on, as along the lines of
a grid. Its values are stored by diagonals, so its product needs no indices and is vectorised.

In a *window* of rows that has no run, the rows are stored by their length. The processor then
foresees where each ends, which on short, uneven rows halves the time of a product.
"""

from typing import Any, NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, Scales, widened
from krylovgpu.backends.cpu.common import chunk_count, entries
from krylovgpu.backends.cpu.threads import CHUNK_ROWS, Rows, by_rows, serial

WINDOW_ROWS = 256
FEWEST_ENTRIES = 10_000  # with fewer, a product takes less time than the call to it
_SHORTEST_RUN = 12
_LONGEST_SORTED_MEAN, _LENGTHS_TOLD_APART = 32, 64


class Layout(NamedTuple):
    """All are unsigned, which spares each access the test for a negative index."""

    run_lengths: Array  # at the first row of each run, and 0 elsewhere
    order: Array  # the row that is stored in each place
    indptr: Array
    indices: Array


def layout_of(csr: Csr) -> tuple[Layout, bool]:
    """And whether any window is sorted."""
    indptr, indices = csr.indptr.view(np.uint32), csr.indices.view(np.uint32)
    run_lengths, order = np.zeros(csr.n, np.uint16), np.arange(csr.n, dtype=np.uint32)
    is_plain = csr.nnz < FEWEST_ENTRIES
    if not is_plain:
        by_rows(chunk_count(csr.n), csr.nnz, _find_runs, indptr, indices, run_lengths)
    starts = np.empty(_LENGTHS_TOLD_APART + 2, np.int64)
    is_plain = is_plain or csr.mean_length > _LONGEST_SORTED_MEAN
    if is_plain or not _sort_windows(indptr, run_lengths, order, starts):
        own = (indptr, indices) if csr.facts.is_ours else (indptr.copy(), indices.copy())
        return Layout(run_lengths, order, *own), False
    layout = Layout(run_lengths, order, np.zeros_like(indptr), np.empty_like(indices))
    np.cumsum(np.diff(indptr)[order], out=layout.indptr[1:])
    by_rows(csr.n, csr.nnz, _take_rows, order, indptr, indices, layout.indptr, layout.indices)
    return layout, True


def pattern_of(layout: Layout, is_sorted: bool) -> tuple[Array, Array]:
    """The `indptr` and the `indices` of plain CSR."""
    _, order, indptr, indices = layout
    if is_sorted:
        places, indptr, indices = (
            np.empty_like(order),
            np.zeros_like(indptr),
            np.empty_like(indices),
        )
        places[order] = np.arange(len(order))
        np.cumsum(np.diff(layout.indptr)[places], out=indptr[1:])
        by_rows(len(order), len(indices), _take_rows, places, *layout[2:], indptr, indices)
    return indptr.view(np.int32), indices.view(np.int32)


def store_values(layout: Layout, csr: Csr, scales: Scales, out: Array) -> None:
    factors = (np.empty(0, widened(csr.dtype)) if each is None else each for each in scales)
    source = (csr.indptr.view(np.uint32), csr.values, *factors)
    by_rows(chunk_count(csr.n), csr.nnz, _fill_chunks, *layout, out, *source)


def plain_values(layout: Layout, indptr: Array, stored: Array) -> Array:
    values = np.empty_like(stored)
    _from_runs(*layout[:3], stored, indptr.view(np.uint32), values)
    return values


@serial
def _find_runs(chunks: Rows, indptr: Array, indices: Array, lengths: Array) -> None:
    """No run leaves its chunk."""
    first, end = chunks[0] * CHUNK_ROWS, min(chunks[1] * CHUNK_ROWS, len(lengths))
    for row in range(first + 1, end + 1):
        start, width = indptr[row], indptr[row] - indptr[row - 1]
        repeats = row < end and row % CHUNK_ROWS != 0 and indptr[row + 1] - start == width
        for k in range(np.uint64(start), np.uint64(start + width if repeats else start)):
            repeats &= indices[k] == indices[k - np.uint64(width)] + 1
        if not repeats:
            lengths[first] = row - first if row - first >= _SHORTEST_RUN else 0
            first = row


_signed: Any = np.int64  # Numba makes a float of a sum of signed and unsigned numbers


@serial
def _sort_windows(indptr: Array, run_lengths: Array, order: Array, starts: Array) -> bool:
    """By counting, in `starts`. Returns whether it sorted any."""
    end_of_run, has_sorted = 0, False
    for first in range(0, len(order), WINDOW_ROWS):
        rows = range(first, min(first + WINDOW_ROWS, len(order)))
        starts[:], starts[0], changes = 0, first, 0
        for row in rows:
            end_of_run = row + _signed(run_lengths[row]) if run_lengths[row] else end_of_run
            length = min(_signed(indptr[row + 1] - indptr[row]), _LENGTHS_TOLD_APART)
            starts[length + 1] += 1
            changes += row > first and length != indptr[row] - indptr[row - 1]
        if end_of_run > first or 8 * changes < WINDOW_ROWS:
            continue
        for length in range(1, len(starts)):
            starts[length] += starts[length - 1]
        for row in rows:
            length = min(_signed(indptr[row + 1] - indptr[row]), _LENGTHS_TOLD_APART)
            order[starts[length]], has_sorted = row, True
            starts[length] += 1
    return has_sorted


@serial
def _take_rows(
    rows: Rows, order: Array, indptr: Array, indices: Array, new_indptr: Array, out: Array
) -> None:
    for row in range(*rows):
        shift = np.uint64(indptr[order[row]]) - np.uint64(new_indptr[row])  # which may wrap around
        for k in entries(new_indptr, row):
            out[k] = indices[k + shift]


@serial
def _fill_chunks(
    chunks: Rows,
    lengths: Array,
    order: Array,
    indptr: Array,
    indices: Array,
    out: Array,
    source_indptr: Array,
    source: Array,
    row_scales: Array,
    column_scales: Array,
) -> None:
    row, end = chunks[0] * CHUNK_ROWS, min(chunks[1] * CHUNK_ROWS, len(lengths))
    while row < end:
        rows = np.uint64(max(1, int(np.int64(lengths[row]))))
        first, width = np.uint64(indptr[row]), np.uint64(indptr[row + 1] - indptr[row])
        for i in range(rows):
            own = order[np.uint64(row) + i]
            factor, start = (
                row_scales[own] if len(row_scales) else 1.0,
                np.uint64(source_indptr[own]),
            )
            for j in range(width):
                k, value = first + i * width + j, factor * source[start + j]
                out[first + j * rows + i] = (
                    value * column_scales[indices[k]] if len(column_scales) else value
                )
        row += int(np.int64(rows))


@serial
def _from_runs(
    lengths: Array, order: Array, indptr: Array, source: Array, plain_indptr: Array, out: Array
) -> None:
    row = 0
    while row < len(lengths):
        rows = np.uint64(max(1, int(np.int64(lengths[row]))))
        first, width = np.uint64(indptr[row]), np.uint64(indptr[row + 1] - indptr[row])
        for i in range(rows):
            start = np.uint64(plain_indptr[order[np.uint64(row) + i]])
            for j in range(width):
                out[start + j] = source[first + j * rows + i]
        row += int(np.int64(rows))
