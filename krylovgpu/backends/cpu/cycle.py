"""The way into a multigrid cycle and out of it; the twin of `cycle.cu`."""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import bounds
from krylovgpu.backends.cpu.threads import threaded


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
    chunks: Array, wide: int, x: Array, scales: Array, largest_scale: Array, z: Array
) -> None:
    """z = largest_scale² · scales · x"""
    largest = largest_scale[0]
    for chunk in prange(len(chunks)):
        first, last = bounds(chunk, len(x))
        for i in range(first, last):
            z[i] = largest * (largest * scales[i] * x[i])
