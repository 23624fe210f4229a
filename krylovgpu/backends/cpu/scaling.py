"""Diagonal scalings and smoother weights; the twin of `scaling.cu`."""

import math

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.threads import Rows, serial


@serial
def invert_diagonal(
    _: Array, values: Array, positions: Array, least: float, roots: Array, inverses: Array
) -> None:
    """roots = 1 / √|d| and inverses = 1 / d; both are 0 where |d| is no more than `least`"""
    for i in range(len(positions)):
        size = abs(values[positions[i]]) if positions[i] >= 0 else 0.0
        roots[i] = 1 / math.sqrt(size) if size > least else 0
        inverses[i] = 1 / values[positions[i]] if size > least else 0


@serial
def scale_entries(
    rows: Rows, indptr: Array, indices: Array, values: Array, left: Array, right: Array, out: Array
) -> None:
    """outᵢⱼ = leftᵢ aᵢⱼ rightⱼ"""
    for i in range(*rows):
        for k in entries(indptr, i):
            out[k] = left[i] * values[k] * right[indices[k]]


@serial
def _only_fixes_a_value(row: int, indptr: Array, indices: Array, values: Array) -> bool:
    for k in entries(indptr, row):  # noqa: SIM110, as Numba has no `all`
        if indices[k] != row and values[k] != 0:
            return False
    return True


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
    """outᵢ = inversesᵢ / Σⱼ rootsᵢ |aᵢⱼ| rootsⱼ

    A large term is left out if row j only fixes a value. It has no part in the spectrum, and its
    size says no more than that the two rows are in different units.
    """
    for i in range(*rows):
        total = 0.0
        for k in entries(indptr, i):
            j = indices[k]
            size = abs(values[k]) * roots[j].real
            if not (size * roots[i].real > 2 and _only_fixes_a_value(j, indptr, indices, values)):
                total += size
        total *= roots[i].real
        out[i] = 1 / total * inverses[i] if total != 0 else 0
