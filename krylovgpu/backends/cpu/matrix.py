"""A stored matrix and its product.

The storage is CSR, but for runs: consecutive rows that repeat one pattern, each a column further
on, as along the lines of a grid. A run's values are stored diagonal by diagonal, so its product
needs no indices and is vectorised. Every row is still summed from left to right.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales, widened
from krylovgpu.backends.cpu.common import abs1, add_up, bounds, partial_sums
from krylovgpu.backends.cpu.threads import CHUNK_ROWS, by_rows, even_bounds, serial, threaded
from krylovgpu.backends.cpu.vectors import chunk_dots
from krylovgpu.backends.protocol import ApplyWithDots, Relaxation

_SHORTEST_RUN = 12


class CsrMatrix:
    def __init__(self, csr: Csr, dtype: DType | None = None, scales: Scales = UNSCALED) -> None:
        if csr.facts.layout is None:  # matrices on one pattern share it
            own = csr if csr.facts.is_ours else csr.pattern()
            csr.facts.layout = own.indptr, own.indices, _find_runs(*unsigned_arrays(own)[:2])
        indptr, indices, self._run_lengths = csr.facts.layout
        values = np.empty(csr.nnz, csr.dtype if dtype is None else dtype)
        self._csr = Csr(indptr, indices, values, csr.block_hint, csr.columns)
        self._arrays = unsigned_arrays(self._csr)
        self._partials = partial_sums(csr.n, values.dtype)
        self.set_values(csr, scales)

    def bind(self, width: int = 1) -> ApplyWithDots:
        # One build serves every use: the sums cost far less than compiling a second would.
        partials = np.zeros((len(self._partials), width, 2), self._partials.dtype)
        kernel = partial(_multiply.bind(partials), self._run_lengths, *self._arrays)
        unwanted = np.empty((2, width), partials.dtype, "F").squeeze()

        def multiply(x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
            if w is None:
                w, sums = y, unwanted
            kernel(x, y, w, sums)

        return multiply

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        stored = (self._run_lengths, *self._arrays)
        _multiply_with_magnitudes(self._partials, *stored, x, y, magnitudes)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        stored = (self._run_lengths, *self._arrays)
        _relax(*self._pieces, *stored, self._products, *relaxation_arguments(x, out, how))

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """A relaxation has no sums, so its threads can share long rows out more finely."""
        return even_bounds(self._csr.n, 0 if self._run_lengths.any() else self._csr.nnz)

    @cached_property
    def _products(self) -> Array:
        return np.empty(self._csr.n, self._csr.dtype)

    def to_csr(self, with_values: bool = True) -> Csr:
        if not with_values:
            return self._csr.with_values(self._csr.values[:0])
        values = np.empty_like(self._csr.values)
        _from_runs(self._run_lengths, self._arrays[0], self._csr.values, values)
        return self._csr.with_values(values)

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        factors = (np.empty(0, widened(csr.dtype)) if each is None else each for each in scales)
        stored = (self._run_lengths, *self._arrays)
        by_rows(len(self._partials), csr.nnz, _fill_chunks, *stored, csr.values, *factors)


def relaxation_arguments(x: Array, out: Array, how: Relaxation) -> tuple[Any, ...]:
    """Those of `finish_rows`, by columns. Absent arrays are empty, so that one build serves all."""
    xs = _by_columns(x)
    b, raw = (
        np.empty((len(xs), 0), x.dtype) if a is None else _by_columns(a) for a in (how.b, how.raw)
    )
    weights = xs[0, :0] if how.weights is None else how.weights.reshape(-1)
    return xs, _by_columns(out), b, weights, raw, *map(x.dtype.type, how[3:])


def _by_columns(vectors: Array) -> Array:
    """A row for each vector."""
    return vectors.T if vectors.ndim == 2 else vectors.reshape(1, len(vectors))


def unsigned_arrays(csr: Csr) -> tuple[Array, Array, Array]:
    """Views that spare each access the test for a negative index."""
    return csr.indptr.view(np.uint32), csr.indices.view(np.uint32), csr.values


@serial
def _find_runs(indptr: Array, indices: Array) -> Array:
    """At the first row of each run its length, and 0 elsewhere. No run leaves its chunk."""
    lengths, first = np.zeros(len(indptr) - 1, np.uint16), 0
    for row in range(1, len(indptr)):
        start, width = indptr[row], indptr[row] - indptr[row - 1]
        repeats = row < len(lengths) and row % CHUNK_ROWS != 0 and indptr[row + 1] - start == width
        for k in range(np.uint64(start), np.uint64(start + width if repeats else start)):
            repeats &= indices[k] == indices[k - np.uint64(width)] + 1
        if not repeats:
            lengths[first] = row - first if row - first >= _SHORTEST_RUN else 0
            first = row
    return lengths


@serial
def _fill_chunks(
    chunks: tuple[int, int],
    lengths: Array,
    indptr: Array,
    indices: Array,
    out: Array,
    source: Array,
    row_scales: Array,
    column_scales: Array,
) -> None:
    row, end = chunks[0] * CHUNK_ROWS, min(chunks[1] * CHUNK_ROWS, len(lengths))
    while row < end:
        rows = np.uint64(max(1, int(np.int64(lengths[row]))))
        first, width = np.uint64(indptr[row]), np.uint64(indptr[row + 1] - indptr[row])
        for i in range(rows):
            factor = row_scales[np.uint64(row) + i] if len(row_scales) else 1.0
            for j in range(width):
                k = first + i * width + j
                value = factor * source[k]
                out[first + j * rows + i] = (
                    value * column_scales[indices[k]] if len(column_scales) else value
                )
        row += int(np.int64(rows))


@serial
def _from_runs(lengths: Array, indptr: Array, source: Array, out: Array) -> None:
    row = 0
    while row < len(lengths):
        rows = np.uint64(max(1, int(np.int64(lengths[row]))))
        first, width = np.uint64(indptr[row]), np.uint64(indptr[row + 1] - indptr[row])
        for i in range(rows):
            for j in range(width):
                out[first + i * width + j] = source[first + j * rows + i]
        row += int(np.int64(rows))


@threaded(reorder_sums=False)
def _multiply(
    partials: Array,
    run_lengths: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
    w: Array,
    sums: Array,
) -> None:
    """A chunk of the matrix stays in cache while it multiplies all columns."""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(y))
        for j in range(partials.shape[1]):
            xj, yj, wj = _column(x, j), _column(y, j), _column(w, j)
            _multiply_rows(first, last, run_lengths, indptr, indices, values, xj, yj)
            partials[chunk, j, 0], partials[chunk, j, 1] = chunk_dots(first, last, wj, yj)
    for j in range(partials.shape[1]):
        add_up(partials[:, j], _column(sums, j), 2)


@serial
def _column(vectors: Array, j: int) -> Array:
    if vectors.ndim == 1:
        return vectors
    return vectors.T[j]


@threaded(reorder_sums=False)
def _multiply_with_magnitudes(
    chunks: Array,
    run_lengths: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
    magnitudes: Array,
) -> None:
    for chunk in prange(len(chunks)):
        first, last = bounds(chunk, len(y))
        _multiply_rows(first, last, run_lengths, indptr, indices, values, x, y)
        _magnitudes_of_rows(first, last, run_lengths, indptr, indices, values, x, magnitudes)


@serial
def _magnitudes_of_rows(
    row: np.uint64,
    last: np.uint64,
    run_lengths: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
) -> None:
    one = np.uint64(1)
    while row < last:
        first, end = np.uint64(indptr[row]), np.uint64(indptr[row + one])
        rows = np.uint64(run_lengths[row])
        if rows == 0:
            total = 0.0
            for k in range(first, end):
                total += abs1(values[k]) * abs1(x[indices[k]])
            y[row] = total
            row += one
            continue
        for i in range(rows):
            y[row + i] = 0
        for k in range(first, end):
            diagonal, column = first + (k - first) * rows, np.uint64(indices[k])
            for i in range(rows):
                y[row + i] += abs1(values[diagonal + i]) * abs1(x[column + i])
        row += rows


@threaded(reorder_sums=False)
def _relax(
    pieces: Array,
    starts: Array,
    run_lengths: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    t: Array,
    x: Array,
    out: Array,
    b: Array,
    weights: Array,
    raw: Array,
    step: float,
    keep: float,
    back: float,
) -> None:
    for piece in prange(len(pieces)):
        first, last = starts[piece], starts[np.int64(piece) + 1]
        for j in range(len(x)):
            _multiply_rows(first, last, run_lengths, indptr, indices, values, x[j], t)
            finish_rows(first, last, x[j], t, out[j], b[j], weights, raw[j], step, keep, back)


@serial
def finish_rows(
    first: np.uint64,
    last: np.uint64,
    x: Array,
    t: Array,
    out: Array,
    b: Array,
    weights: Array,
    raw: Array,
    step: float,
    keep: float,
    back: float,
) -> None:
    """A loop for each term, so that each is vectorised; an absent term gets no rounds."""
    for i in range(first, last if len(b) else first):
        t[i] = b[i] - t[i]
    for i in range(first, last if len(raw) else first):
        raw[i] = t[i]
    for i in range(first, last if len(weights) else first):
        t[i] *= step * weights[i]
    for i in range(first, last if keep != 0 else first):
        t[i] += keep * x[i]
    for i in range(first, last if back != 0 else first):
        t[i] += back * out[i]
    for i in range(first, last):
        out[i] = t[i]


@serial
def _multiply_rows(
    row: np.uint64,
    last: np.uint64,
    run_lengths: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
) -> None:
    one = np.uint64(1)
    while row < last:
        first, end = np.uint64(indptr[row]), np.uint64(indptr[row + one])
        rows = np.uint64(run_lengths[row])
        if rows == 0:
            total = y.dtype.type(0)
            for k in range(first, end):
                total += values[k] * x[indices[k]]
            y[row] = total
            row += one
            continue
        for i in range(rows):
            y[row + i] = 0
        for k in range(first, end):
            diagonal, column = first + (k - first) * rows, np.uint64(indices[k])
            for i in range(rows):
                y[row + i] += values[diagonal + i] * x[column + i]
        row += rows
