"""The way into a multigrid cycle and out of it; the twin of `cycle.cu`."""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import add_up, bounds
from krylovgpu.backends.cpu.threads import threaded
from krylovgpu.backends.cpu.vectors import chunk_dots


@threaded(reorder_sums=False)
def enter(
    chunks: Array,
    wide: int,
    r: Array,
    scales: Array,
    weights: Array,
    step: float,
    b: Array,
    x: Array,
) -> None:
    """b = scales · r;  x = step · weights · b"""
    factor = scales.dtype.type(step)
    for chunk in prange(len(chunks)):
        first, last = bounds(chunk, len(r))
        for i in range(first, last):
            b[i] = scales[i] * r[i]
            x[i] = factor * weights[i] * b[i]


@threaded(reorder_sums=False)
def enter_blocks(
    chunks: Array,
    wide: int,
    r: Array,
    scales: Array,
    size: int,
    weights: Array,
    step: float,
    b: Array,
    x: Array,
) -> None:
    """The same, for weights that are blocks."""
    factor = scales.dtype.type(step)
    for chunk in prange(len(chunks)):
        first, last = bounds(chunk, len(r))
        for i in range(np.int64(first), np.int64(last)):
            corner, total = i - i % size, x.dtype.type(0)
            for c in range(size):
                total += weights[c * len(r) + i] * x.dtype.type(scales[corner + c] * r[corner + c])
            b[i], x[i] = scales[i] * r[i], factor * total


@threaded(reorder_sums=False)
def leave(
    partials: Array,
    wide: int,
    x: Array,
    scales: Array,
    largest_scale: Array,
    z: Array,
    r: Array,
    sums: Array,
) -> None:
    """z = largest_scale² · scales · x and, unless they are empty, sums = (zᴴr, rᴴr)"""
    largest = largest_scale[0]
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for i in range(first, last):
            z[i] = largest * (largest * scales[i] * x[i])
        partials[chunk, 0], partials[chunk, 1] = chunk_dots(
            first, last if len(sums) else first, z, r
        )
    add_up(partials, sums, min(2, len(sums)))
