"""A stored matrix and its product; `layout.py` says where its entries lie."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales
from krylovgpu.backends.cpu import layout
from krylovgpu.backends.cpu.common import abs1, add_up, bounds, partial_sums
from krylovgpu.backends.cpu.threads import even_bounds, serial, threaded
from krylovgpu.backends.cpu.vectors import chunk_dots
from krylovgpu.backends.protocol import ApplyWithDots, Relaxation


class CsrMatrix:
    def __init__(self, csr: Csr, dtype: DType | None = None, scales: Scales = UNSCALED) -> None:
        if csr.facts.layout is None:  # matrices on one pattern share it
            csr.facts.layout = layout.layout_of(csr)
        self._layout, self._is_sorted = csr.facts.layout
        self._values = np.empty(csr.nnz, csr.dtype if dtype is None else dtype)
        self._stored, self._n = (*self._layout, self._values), csr.n
        self._hint, self._columns = csr.block_hint, csr.columns
        self._partials = partial_sums(csr.n, self._values.dtype)
        self.set_values(csr, scales)

    def bind(self, width: int = 1) -> ApplyWithDots:
        # One build serves every use: the sums cost far less than compiling a second would.
        partials = np.zeros((len(self._partials), width, 2), self._partials.dtype)
        kernel = partial(_multiply.bind(partials), *self._stored)
        unwanted = np.empty((2, width), partials.dtype, "F").squeeze()

        def multiply(x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
            if w is None:
                w, sums = y, unwanted
            kernel(x, y, w, sums)

        return multiply

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        _multiply_with_magnitudes(self._partials, *self._stored, x, y, magnitudes)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        _relax(*self._pieces, *self._stored, self._products, *relaxation_arguments(x, out, how))

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """A relaxation has no sums, so its threads can share long rows out more finely."""
        entries = 0 if self._layout.run_lengths.any() else len(self._values)
        return even_bounds(self._n, entries, layout.WINDOW_ROWS if self._is_sorted else 1)

    @cached_property
    def _products(self) -> Array:
        return np.empty(self._n, self._values.dtype)

    def to_csr(self, with_values: bool = True) -> Csr:
        indptr, indices = layout.pattern_of(self._layout, self._is_sorted)
        values = self._values[:0]
        if with_values:
            values = layout.plain_values(self._layout, indptr, self._values)
        csr = Csr(indptr, indices, values, self._hint, self._columns)
        csr.facts.layout = self._layout, self._is_sorted
        return csr

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        layout.store_values(self._layout, csr, scales, self._values)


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


@threaded(reorder_sums=False)
def _multiply(
    partials: Array,
    run_lengths: Array,
    order: Array,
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
            _multiply_rows(first, last, run_lengths, order, indptr, indices, values, xj, yj)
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
    order: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
    magnitudes: Array,
) -> None:
    for chunk in prange(len(chunks)):
        first, last = bounds(chunk, len(y))
        _multiply_rows(first, last, run_lengths, order, indptr, indices, values, x, y)
        _magnitudes_of_rows(first, last, run_lengths, order, indptr, indices, values, x, magnitudes)


@serial
def _magnitudes_of_rows(
    row: np.uint64,
    last: np.uint64,
    run_lengths: Array,
    order: Array,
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
            y[order[row]] = total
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
    order: Array,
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
            _multiply_rows(first, last, run_lengths, order, indptr, indices, values, x[j], t)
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
    order: Array,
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
            y[order[row]] = total
            row += one
            continue
        for i in range(rows):
            y[row + i] = 0
        for k in range(first, end):
            diagonal, column = first + (k - first) * rows, np.uint64(indices[k])
            for i in range(rows):
                y[row + i] += values[diagonal + i] * x[column + i]
        row += rows
