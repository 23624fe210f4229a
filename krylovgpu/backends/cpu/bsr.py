"""Matrices of blocks: their products with vectors, and with one another.

The usual widths of a block get loops of their own, which the compiler unrolls.
"""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.matrix import finish_rows, relaxation_arguments, unsigned_arrays
from krylovgpu.backends.cpu.threads import Rows, by_rows, even_bounds, fusing, inlined, threaded
from krylovgpu.backends.protocol import Relaxation

_ONE, _TWO, _THREE, _SIX = map(np.uint64, (1, 2, 3, 6))


class BsrMatrix:
    def __init__(self, bsr: Csr, dtype: DType) -> None:
        self._bsr = bsr = bsr.with_values(bsr.values.astype(dtype, copy=False))
        products = np.empty((2, bsr.n * bsr.block[0]), dtype)
        self._stored = (*even_bounds(bsr.n, bsr.values.size), *_flat(bsr), products)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        _relax(*self._stored, *relaxation_arguments(x, out, how))

    def to_csr(self, with_values: bool = True) -> Csr:
        return self._bsr

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        self._bsr.values[...] = csr.values


def product(left: Csr, right: Csr, pattern: Csr) -> Csr:
    out = pattern.with_values(np.zeros((pattern.nnz, left.block[0], right.block[1]), left.dtype))
    by_rows(
        left.n, 8 * left.values.size, _product, _flat(left), _flat(right), right.width, _flat(out)
    )
    return out


def _flat(bsr: Csr) -> tuple[Array, Array, Array, np.uint64, np.uint64]:
    height, width = map(np.uint64, bsr.block)
    return *unsigned_arrays(bsr)[:2], bsr.values.reshape(-1), height, width


@threaded(reorder_sums=False)
def _relax(
    pieces: Array,
    starts: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    height: np.uint64,
    width: np.uint64,
    products: Array,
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
        nodes = starts[piece], starts[np.int64(piece) + 1]
        first, last, t, none = nodes[0] * height, nodes[1] * height, products[0], weights[:0]
        for j in range(len(x)):
            _multiply(nodes, indptr, indices, values, height, width, x[j], t)
            if len(weights):
                _weigh(nodes, height, b[j], raw[j], weights, step, t, products[1])
                finish_rows(
                    first, last, x[j], products[1], out[j], none, none, none, step, keep, back
                )
            else:
                finish_rows(first, last, x[j], t, out[j], b[j], none, raw[j], step, keep, back)


@fusing
def _weigh(
    nodes: Rows,
    size: np.uint64,
    b: Array,
    raw: Array,
    weights: Array,
    step: float,
    t: Array,
    out: Array,
) -> None:
    n, first, last = np.uint64(len(t)), nodes[0] * size, nodes[1] * size
    for i in range(first, last if len(b) else first):
        t[i] = b[i] - t[i]
    for i in range(first, last if len(raw) else first):
        raw[i] = t[i]
    for node in range(nodes[0], nodes[1]):
        corner = node * size
        for i in range(corner, corner + size):
            total = t.dtype.type(0)
            for c in range(size):
                total += weights[c * n + i] * t[corner + c]
            out[i] = step * total


@fusing
def _multiply(
    nodes: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    height: np.uint64,
    width: np.uint64,
    x: Array,
    y: Array,
) -> None:
    if height == _THREE and width == _THREE:
        _multiply_rows(nodes, indptr, indices, values, _THREE, _THREE, x, y)
    elif width == _SIX:
        _multiply_rows(nodes, indptr, indices, values, height, _SIX, x, y)
    elif width == _THREE:
        _multiply_rows(nodes, indptr, indices, values, height, _THREE, x, y)
    elif width == _TWO:
        _multiply_rows(nodes, indptr, indices, values, height, _TWO, x, y)
    else:
        _multiply_rows(nodes, indptr, indices, values, height, width, x, y)


@inlined
def _multiply_rows(
    nodes: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    height: np.uint64,
    width: np.uint64,
    x: Array,
    y: Array,
) -> None:
    """Three rows at a time, whose sums stay in registers; the last may be taken more than once."""
    for node in range(nodes[0], nodes[1]):
        top = np.uint64(0)
        while top < height:
            middle, bottom = min(top + _ONE, height - _ONE), min(top + _TWO, height - _ONE)
            first = second = third = y.dtype.type(0)
            for k in range(np.uint64(indptr[node]), np.uint64(indptr[node + _ONE])):
                block, column = k * height, np.uint64(indices[k]) * width
                first += _dot(values, (block + top) * width, x, column, width)
                second += _dot(values, (block + middle) * width, x, column, width)
                third += _dot(values, (block + bottom) * width, x, column, width)
            corner = node * height
            y[corner + top], y[corner + middle], y[corner + bottom] = first, second, third
            top += _THREE


@inlined
def _dot(values: Array, at: np.uint64, x: Array, column: np.uint64, width: np.uint64) -> complex:
    total = values[at] * x[column]
    for c in range(_ONE, width):
        total += values[at + c] * x[column + c]
    return total


@fusing
def _product(rows: Rows, left: Array, right: Array, columns: int, out: Array) -> None:
    slots = np.full(columns, -1, np.int32)  # earlier rows' positions are lower
    for row in range(*rows):
        for k in entries(out[0], row):
            slots[out[1][k]] = k
        for k in entries(left[0], row):
            for at in entries(right[0], left[1][k]):
                if right[1][at] >= columns or slots[right[1][at]] < out[0][row]:
                    continue
                blocks = (left[2], k, right[2], at, out[2], np.uint64(slots[right[1][at]]))
                if left[4] == _THREE and right[4] == _SIX:
                    _add_six_columns(*blocks, left[3], _THREE)
                elif left[4] == _SIX and right[4] == _SIX:
                    _add_six_columns(*blocks, left[3], _SIX)
                else:
                    _add_product(*blocks, left[3], left[4], right[4])


@inlined
def _add_product(
    left: Array,
    k: np.uint64,
    right: Array,
    at: np.uint64,
    out: Array,
    slot: np.uint64,
    height: np.uint64,
    inner: np.uint64,
    width: np.uint64,
) -> None:
    for r in range(height):
        mine, target = (k * height + r) * inner, (slot * height + r) * width
        for c in range(width):
            total = out[target + c]
            for m in range(inner):
                total += left[mine + m] * right[(at * inner + m) * width + c]
            out[target + c] = total


@inlined
def _add_six_columns(
    left: Array,
    k: np.uint64,
    right: Array,
    at: np.uint64,
    out: Array,
    slot: np.uint64,
    height: np.uint64,
    inner: np.uint64,
) -> None:
    """A row's sums stay in registers. A store between them might change a factor, for all that
    the compiler knows."""
    for r in range(height):
        mine, target = (k * height + r) * inner, (slot * height + r) * _SIX
        a, b, c, d, e, f = _six(out, target)
        for m in range(inner):
            factor, row = left[mine + m], _six(right, (at * inner + m) * _SIX)
            a, b, c = a + factor * row[0], b + factor * row[1], c + factor * row[2]
            d, e, f = d + factor * row[3], e + factor * row[4], f + factor * row[5]
        for column, total in enumerate((a, b, c, d, e, f)):
            out[target + np.uint64(column)] = total


@inlined
def _six(values: Array, at: np.uint64) -> tuple[complex, ...]:
    half = at + _THREE
    first = values[at], values[at + _ONE], values[at + _TWO]
    return (*first, values[half], values[half + _ONE], values[half + _TWO])
