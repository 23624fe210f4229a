"""The fused steps of BiCGStab; the twin of `bicgstab.cu`.

The formulas stand in `solvers/methods/bicgstab.py`.
"""

import math

from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import FAULT, STEP, abs2, add_up, bounds, quotient, wide_product
from krylovgpu.backends.cpu.threads import serial, threaded
from krylovgpu.backends.protocol import Outcome


@serial
def _precondition(diagonal: Array, i: int, value: complex, out: Array) -> None:
    if diagonal is not None:
        out[i] = diagonal[i] * value


@threaded(reorder_sums=False)
def update_direction(
    partials: Array,
    p: Array,
    r: Array,
    v: Array,
    diagonal: Array,
    mp: Array,
    rho: Array,
    previous: Array,
) -> None:
    omega = p.dtype.type(previous[2])
    beta = p.dtype.type(quotient(rho[0], previous[0]) * quotient(previous[1], previous[2]))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(p))
        for i in range(first, last):
            new = r[i] + beta * (p[i] - omega * v[i])
            p[i] = new
            _precondition(diagonal, i, new, mp)


@threaded(reorder_sums=False)
def take_half_step(
    partials: Array, r: Array, v: Array, diagonal: Array, ms: Array, rho: Array, shadow_v: Array
) -> None:
    alpha = r.dtype.type(quotient(rho[0], shadow_v[0]))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        for i in range(first, last):
            new = r[i] - alpha * v[i]
            r[i] = new
            _precondition(diagonal, i, new, ms)


@serial
def _fault(step: int, rho: Array, shadow_v: Array, st: Array, previous: Array, tiny: float) -> int:
    if not math.isfinite(abs(rho[0]) + shadow_v[1].real + st[1].real):
        return Outcome.NON_FINITE.value
    tiny *= math.sqrt(previous[3].real)
    if (
        abs(rho[0]) <= tiny * math.sqrt(rho[1].real)
        or abs(shadow_v[0]) <= tiny * math.sqrt(shadow_v[1].real)
        or (step > 0 and previous[2] == 0)
    ):
        return Outcome.BREAKDOWN.value
    return Outcome.RUNNING.value


@threaded(reorder_sums=True)
def finish_step(
    partials: Array,
    monitor: Array,
    d: Array,
    r: Array,
    mp: Array,
    ms: Array,
    t: Array,
    shadow: Array,
    rho: Array,
    shadow_v: Array,
    st: Array,
    previous: Array,
    tiny: float,
) -> None:
    monitor[FAULT] = monitor[FAULT] or _fault(monitor[STEP], rho, shadow_v, st, previous, tiny)
    if monitor[FAULT]:
        return
    previous[0] = rho[0]
    previous[1] = quotient(rho[0], shadow_v[0])
    previous[2] = quotient(st[0].conjugate(), st[1])
    alpha, omega = r.dtype.type(previous[1]), r.dtype.type(previous[2])
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        shadow_r, rr = partials.dtype.type(0), 0.0
        # Two loops, because ms is r itself when there is no preconditioner.
        for i in range(first, last):
            d[i] += alpha * mp[i] + omega * ms[i]
        for i in range(first, last):
            new = r[i] - omega * t[i]
            r[i] = new
            shadow_r += wide_product(shadow[i], new)
            rr += abs2(new)
        partials[chunk, 0], partials[chunk, 1] = shadow_r, rr
    add_up(partials, rho, 2)
