"""The fused steps of CG; the twin of `cg.cu`. The formulas stand in `solvers/methods/cg.py`."""

import math

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import (
    FAULT,
    abs2,
    add_up,
    bounds,
    quotient,
    wide_product,
)
from krylovgpu.backends.cpu.threads import serial, threaded
from krylovgpu.backends.protocol import Outcome


@threaded(reorder_sums=True)
def weigh(partials: Array, r: Array, diagonal: Array, rho: Array) -> None:
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        rz = 0.0
        for i in range(first, last):
            z = r[i] if diagonal is None else diagonal[i].real * r[i]
            rz += wide_product(r[i], z).real
            r[i] = z
        partials[chunk, 0] = rz
    add_up(partials, rho, 1)


@threaded(reorder_sums=False)
def update_direction(
    partials: Array, d: Array, p: Array, z: Array, rho: Array, previous: Array
) -> None:
    alpha = p.dtype.type(previous[1].real)
    beta = p.dtype.type(quotient(rho[0].real, previous[0].real))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(p))
        for i in range(first, last):
            old = p[i]
            d[i] = d[i] + alpha * old if alpha != 0 else d[i]  # after a fault, p may be NaN
            p[i] = z[i] + beta * old


@serial
def _fault(rho: float, pq: float, previous_rho: float, previous_alpha: float) -> int:
    if not (math.isfinite(rho) and math.isfinite(pq)):
        return Outcome.NON_FINITE.value
    if rho == 0 or pq == 0:
        return Outcome.INDEFINITE.value
    if previous_rho != 0 and (rho / previous_rho < 0 or rho / pq / previous_alpha < 0):
        return Outcome.INDEFINITE.value
    return Outcome.RUNNING.value


@threaded(reorder_sums=True)
def update_residual(
    partials: Array,
    monitor: Array,
    r: Array,
    q: Array,
    diagonal: Array,
    pq: Array,
    rho: Array,
    previous: Array,
) -> None:
    monitor[FAULT] = monitor[FAULT] or _fault(
        rho[0].real, pq[0].real, previous[0].real, previous[1].real
    )
    previous[0] = rho[0]
    previous[1] = 0.0 if monitor[FAULT] else rho[0].real / pq[0].real
    alpha, one = r.dtype.type(previous[1].real), np.float32(1)
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        rz, rr = 0.0, 0.0
        for i in range(first, last):
            if diagonal is None:
                r[i] = z = residual = r[i] - alpha * q[i]
            else:
                r[i] = z = r[i] - diagonal[i].real * (alpha * q[i])
                residual = z * (one / diagonal[i].real)
            rz += wide_product(residual, z).real
            rr += abs2(residual)
        partials[chunk, 0], partials[chunk, 1] = rz, rr
    add_up(partials, rho, 2)


@threaded(reorder_sums=False)
def settle(partials: Array, d: Array, p: Array, previous: Array, out: Array) -> None:
    alpha = p.dtype.type(previous[1].real)
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(p))
        for i in range(first, last):
            out[i] = d[i] + alpha * p[i] if alpha != 0 else d[i]
