"""Diagonal scalings and smoother weights; the twin of `scaling.cu`."""

import math

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.threads import Rows, serial


@serial
def invert_diagonal(
    _: Array, values: Array, places: Array, least: float, roots: Array, inverses: Array
) -> None:
    """roots = 1 / √|d| and inverses = 1 / d; both are 0 where |d| is no more than `least`"""
    for i in range(len(places)):
        size = abs(values[places[i]]) if places[i] >= 0 else 0.0
        roots[i] = 1 / math.sqrt(size) if size > least else 0
        inverses[i] = 1 / values[places[i]] if size > least else 0


@serial
def scale_entries(
    rows: Rows, indptr: Array, indices: Array, values: Array, left: Array, right: Array, out: Array
) -> None:
    """outᵢⱼ = leftᵢ aᵢⱼ rightⱼ"""
    for i in range(*rows):
        for k in entries(indptr, i):
            out[k] = left[i] * values[k] * right[indices[k]]


@serial
def l1_weights(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    roots: Array,
    inverses: Array,
    out: Array,
) -> None:
    """outᵢ = inversesᵢ / Σⱼ rootsᵢ |aᵢⱼ| rootsⱼ"""
    for i in range(*rows):
        total = 0.0
        for k in entries(indptr, i):
            total += abs(values[k]) * roots[indices[k]].real
        total *= roots[i].real
        out[i] = 1 / total * inverses[i] if total != 0 else 0
