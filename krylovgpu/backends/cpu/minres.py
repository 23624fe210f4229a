"""The fused steps of MINRES; the twin of `minres.cu`. The formulas stand with the method."""

import math

from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import (
    FAULT,
    abs2,
    add_up,
    bounds,
    quotient,
    weighted,
    wide_product,
)
from krylovgpu.backends.cpu.threads import serial, threaded
from krylovgpu.backends.protocol import Outcome

SIGN, BETA, OLD_BETA, C, S, DELTA_BAR, EPSILON, PHI_BAR, GAMMA, OLD_GAMMA, NORM = range(11)
SQUARE, OLD_SQUARE, OVERLAP, ALLOWANCE = range(11, 15)


@threaded(reorder_sums=True)
def extend(
    partials: Array,
    u: Array,
    old_u: Array,
    w: Array,
    old_w: Array,
    z: Array,
    q: Array,
    r: Array,
    diagonal: Array,
    state: Array,
    zq: Array,
    zu: Array,
) -> None:
    inverse = quotient(1.0, state[BETA])
    alpha = zq[0].real * inverse * inverse
    delta = state[C] * state[DELTA_BAR] + state[S] * alpha
    scale, of_u = u.dtype.type(state[SIGN] * inverse), u.dtype.type(alpha * inverse)
    of_old_u = u.dtype.type(quotient(state[BETA], state[OLD_BETA]))
    of_w = u.dtype.type(quotient(delta, state[GAMMA]))
    of_old_w = u.dtype.type(quotient(state[EPSILON], state[OLD_GAMMA]))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(u))
        for i in range(first, last):
            w[i], old_w[i] = scale * z[i] - of_w * w[i] - of_old_w * old_w[i], w[i]
        product, square, ru, rr = 0.0, 0.0, 0.0, 0.0
        for i in range(first, last):
            new = scale * q[i] - of_u * u[i] - of_old_u * old_u[i]
            u[i], old_u[i], z[i] = new, u[i], weighted(diagonal, i, new)
            product += wide_product(z[i], new).real
            square += abs2(new)
            ru += wide_product(r[i], new).real
            rr += abs2(r[i])
        partials[chunk, 0], partials[chunk, 1] = product, square
        partials[chunk, 2], partials[chunk, 3] = ru, rr
    add_up(partials, zu, 4)


@serial
def _advance(state: Array, zq: Array, zu: Array, eps: float) -> tuple[int, float]:
    """The fault, and ``c φ̄ / γ``."""
    beta_square, inverse = state[SIGN] * zu[0].real, quotient(1.0, state[BETA])
    alpha = zq[0].real * inverse * inverse
    if not math.isfinite(state[BETA] + alpha + beta_square):
        return Outcome.NON_FINITE.value, 0.0
    if state[BETA] == 0 or (beta_square <= 0 and zu[1].real > 0):
        return Outcome.INDEFINITE.value, 0.0
    beta, gamma_bar = math.sqrt(beta_square), state[S] * state[DELTA_BAR] - state[C] * alpha
    gamma, norm = math.hypot(gamma_bar, beta), max(state[NORM], math.hypot(alpha, beta))
    if gamma <= 10 * eps * norm or state[ALLOWANCE] < 0:
        return Outcome.BREAKDOWN.value, 0.0
    step = gamma_bar / gamma * state[PHI_BAR] / gamma
    delta, epsilon = (
        (state[C] * state[DELTA_BAR] + state[S] * alpha) / gamma,
        state[EPSILON] / gamma,
    )
    overlap = -delta * state[SQUARE] - epsilon * state[OVERLAP]
    old_overlap = -delta * state[OVERLAP] - epsilon * state[OLD_SQUARE]
    square = 1 / gamma**2 - delta * overlap - epsilon * old_overlap
    state[SQUARE], state[OLD_SQUARE], state[OVERLAP] = square, state[SQUARE], overlap
    state[ALLOWANCE] -= eps * norm**2 * abs(square * step * gamma)
    state[EPSILON], state[DELTA_BAR] = state[S] * beta, -state[C] * beta
    state[C], state[S], state[NORM] = gamma_bar / gamma, beta / gamma, norm
    state[PHI_BAR] *= state[S]
    state[BETA], state[OLD_BETA] = beta, state[BETA]
    state[GAMMA], state[OLD_GAMMA] = gamma, state[GAMMA]
    return Outcome.RUNNING.value, step


@threaded(reorder_sums=True)
def rotate(
    partials: Array,
    monitor: Array,
    d: Array,
    r: Array,
    w: Array,
    u: Array,
    state: Array,
    zq: Array,
    zu: Array,
    square: Array,
    eps: float,
) -> None:
    monitor[FAULT], wide_step = _advance(state, zq, zu, eps)
    if monitor[FAULT]:
        return
    s2 = state[S] * state[S]
    square[0] = abs(s2 * (s2 * zu[3] - 2 * wide_step * zu[2]) + wide_step * (wide_step * zu[1]))
    step, shrink = r.dtype.type(wide_step), r.dtype.type(s2)
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(r))
        for i in range(first, last):
            d[i] += step * w[i]
            r[i] = shrink * r[i] - step * u[i]
