"""Vector kernels that every method uses; the twin of `vectors.cu`."""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import abs2, add_up, bounds, wide_product
from krylovgpu.backends.cpu.threads import reordering, serial, threaded


@reordering
def chunk_dots(first: int, last: int, w: Array, y: Array) -> tuple[complex, float]:
    wy, yy = wide_product(y.dtype.type(0), y.dtype.type(0)), 0.0
    for i in range(first, last):
        wy += wide_product(w[i], y[i])
        yy += abs2(y[i])
    return wy, yy


@threaded(reorder_sums=False)
def dots(partials: Array, w: Array, y: Array, sums: Array) -> None:
    """sums = (wᴴy, yᴴy)"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(y))
        partials[chunk, 0], partials[chunk, 1] = chunk_dots(first, last, w, y)
    add_up(partials, sums, 2)


@threaded(reorder_sums=False)
def scaled_square(partials: Array, wide: Array, factor: float, sums: Array) -> None:
    """sums₀ = ‖factor · wide‖²"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(wide))
        total = 0.0
        for i in range(first, last):
            total += abs2(factor * wide[i])
        partials[chunk, 0] = total
    add_up(partials, sums, 1)


@threaded(reorder_sums=False)
def accumulate(partials: Array, x: Array, factor: float, d: Array, out: Array) -> None:
    """out = x + factor · d, rounded to the type of d; x and out are wide"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for i in range(first, last):
            out[i] = d.dtype.type(x[i] + factor * d[i])


@threaded(reorder_sums=False)
def multiply_blocks(partials: Array, size: int, blocks: Array, x: Array, y: Array) -> None:
    """y = D x for a block diagonal D; blocks[c n + i] is row i's entry in its block's column c"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for i in range(np.int64(first), np.int64(last)):
            corner, total = i - i % size, y.dtype.type(0)
            for c in range(min(size, len(x) - corner)):
                total += blocks[c * len(x) + i] * x[corner + c]
            y[i] = total


def gather(_: Array, positions: Array, x: Array, out: Array) -> None:
    """out = x[positions]"""
    np.take(x, positions, out=out, mode="clip")  # the default mode copies twice


@serial
def add_at(_: Array, positions: Array, x: Array, y: Array) -> None:
    """y[positions] += x, for distinct positions"""
    for k in range(len(positions)):
        y[positions[k]] += x[k]


@threaded(reorder_sums=False)
def share_along(partials: Array, q: Array, x: Array, share: Array) -> None:
    """share₀ = qᴴx"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        partials[chunk, 0] = chunk_dots(first, last, q, x)[0]
    add_up(partials, share, 1)


@threaded(reorder_sums=False)
def remove_share(partials: Array, q: Array, share: Array, x: Array, out: Array) -> None:
    """out = x − share₀ q"""
    factor = x.dtype.type(share[0])
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for i in range(first, last):
            out[i] = x[i] - factor * q[i]
