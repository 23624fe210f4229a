"""The true residual and its scaled norm; the twin of `residual.cu`."""

import math

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import abs1, abs2, add_up, bounds, entries
from krylovgpu.backends.cpu.threads import Rows, serial, threaded


@serial
def row_scales(rows: Rows, indptr: Array, values: Array, scales: Array) -> None:
    """scalesᵢ = max(scalesᵢ, maxⱼ |aᵢⱼ|), or 1 if that is zero"""
    for i in range(*rows):
        largest = scales[i]
        for k in entries(indptr, i):
            if abs1(values[k]) > largest:  # which spares most complex entries their square root
                largest = max(largest, abs(values[k]))
        scales[i] = largest if largest > 0 else 1


@serial
def find_imbalance(rows: Rows, indptr: Array, values: Array, level: float, found: Array) -> None:
    """found₀ = 1 if ``|Σⱼ aᵢⱼ| > level · Σⱼ |aᵢⱼ|`` in any row"""
    for i in range(*rows):
        total, size = values.dtype.type(0) * np.float64(0), 0.0
        for k in entries(indptr, i):
            total, size = total + values[k], size + abs1(values[k])
        if not abs1(total) <= level * size:
            found[0] = 1


@threaded(reorder_sums=False)
def subtract(
    partials: Array,
    b: Array,
    x: Array,
    r: Array,
    level: float,
    scales: Array,
    factor: float,
    kept: Array,
    sums: Array,
) -> None:
    """r = b − r, or NaN where x is not finite;  sums₀ = ‖r‖².  Then, if there are scales D:

    kept = r, or 0 where |r| ≤ level · (|A| |x| + |b|); it comes in as |A| |x|
    sums₁,₂,₃ = factor² · (‖D⁻¹ kept‖², ‖D⁻¹(r − kept)‖², ‖D⁻¹b‖²)
    """
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        of_r, of_kept, of_dropped, of_b = 0.0, 0.0, 0.0, 0.0
        for i in range(first, last):
            r[i] = b[i] - r[i] + 0.0 * x[i]
            of_r += abs2(r[i])
            if scales is not None:
                is_rounding = abs1(r[i]) <= level * (kept[i].real + abs1(b[i])) < math.inf
                square = abs2(r[i] / scales[i] * factor)
                kept[i] = 0 if is_rounding else r[i]
                of_kept += 0.0 if is_rounding else square
                of_dropped += square if is_rounding else 0.0
                of_b += abs2(b[i] / scales[i] * factor)
        partials[chunk, 0], partials[chunk, 1] = of_r, of_kept
        partials[chunk, 2], partials[chunk, 3] = of_dropped, of_b
    add_up(partials, sums, 4)
