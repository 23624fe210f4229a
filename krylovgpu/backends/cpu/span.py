"""Working with the span of a few vectors; the twin of `span.cu`."""

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import add_up, bounds, wide_product
from krylovgpu.backends.cpu.threads import reordering, serial, threaded


@reordering
def _dot(v: Array, x: Array) -> complex:
    total = x.dtype.type(0)
    for i in range(len(x)):
        total += wide_product(v[i], x[i])
    return total


@serial
def _add(weight: complex, v: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += weight * v[i]


@threaded(reorder_sums=False)
def shares(partials: Array, vectors: Array, count: int, x: Array, sums: Array) -> None:
    """sumsₖ = vₖᴴx"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for k in range(count):
            partials[chunk, k] = _dot(vectors[k][first:last], x[first:last])
    add_up(partials, sums, count)


@threaded(reorder_sums=False)
def add_combination(
    partials: Array, vectors: Array, weights: Array, count: int, x: Array, out: Array
) -> None:
    """out = x + Σ weightsₖ vₖ"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(x))
        for i in range(first, last):
            out[i] = x[i]
        for k in range(count):
            _add(weights[k], vectors[k][first:last], out[first:last])


@threaded(reorder_sums=False)
def reflect(partials: Array, vectors: Array, normal: Array, count: int) -> None:
    """V = V (I − 2 u uᴴ), for the vectors as the columns of V, and a unit `normal` u"""
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, vectors.shape[1])
        along = np.zeros(np.int64(last - first), vectors.dtype)
        for k in range(count):
            _add(normal[k], vectors[k][first:last], along)
        for k in range(count):
            _add(-2 * normal[k].conjugate(), along, vectors[k][first:last])
