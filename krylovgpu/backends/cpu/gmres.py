"""The fused steps of GMRES; the twin of `gmres.cu`. The formulas stand with the method."""

import math

from numba import prange

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import (
    FAULT,
    STEP,
    abs2,
    add_up,
    bounds,
    quotient,
    weighted,
    wide_product,
)
from krylovgpu.backends.cpu.threads import serial, threaded
from krylovgpu.backends.protocol import Outcome


@threaded(reorder_sums=False)
def normalize(partials: Array, u: Array, square: Array, diagonal: Array, out: Array) -> None:
    scale = u.dtype.type(quotient(1.0, math.sqrt(square[0].real)))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(u))
        for i in range(first, last):
            out[i] = weighted(diagonal, i, scale * u[i])


def keep(partials: Array, monitor: Array, z: Array, directions: Array) -> None:
    directions[monitor[STEP]] = z


@serial
def keep_single(partials: Array, monitor: Array, z: Array, unit: Array, directions: Array) -> None:
    """`z` is rounded too, so that A multiplies what has been kept."""
    row, size, inverse = directions[monitor[STEP]], unit[0], 1 / unit[0]
    for i in range(len(z)):
        row[i] = inverse * z[i]
        z[i] = size * row[i]


@threaded(reorder_sums=True)
def project(
    partials: Array, monitor: Array, basis: Array, u: Array, w: Array, square: Array, sums: Array
) -> None:
    j = monitor[STEP]
    scale = u.dtype.type(quotient(1.0, math.sqrt(square[0].real)))
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(u))
        # û waits in the row that qⱼ will take, and stays in cache while the basis streams by.
        unit = basis[j]
        for i in range(first, last):
            unit[i] = scale * u[i]
        for k in range(j + 1):
            q = basis[k]
            qu, qw = partials.dtype.type(0), partials.dtype.type(0)
            for i in range(first, last):
                qu += wide_product(q[i], unit[i])
                qw += wide_product(q[i], w[i])
            partials[chunk, 2 * k], partials[chunk, 2 * k + 1] = qu, qw
    add_up(partials, sums, 2 * j + 2)


@serial
def _newest_column(sums: Array, j: int) -> tuple[float, complex]:
    """α and qⱼᴴw, from the projections alone."""
    square, product = sums[2 * j].real, sums[2 * j + 1]
    for k in range(j):
        square -= abs2(sums[2 * k])
        product -= sums[2 * k].conjugate() * sums[2 * k + 1]
    alpha = 0.0 if square < 0 else math.sqrt(square)
    return alpha, product * quotient(1.0, alpha)


@threaded(reorder_sums=True)
def orthogonalize(
    partials: Array, monitor: Array, basis: Array, u: Array, w: Array, square: Array, sums: Array
) -> None:
    j = monitor[STEP]
    alpha, wide_h = _newest_column(sums, j)
    scale, h = u.dtype.type(quotient(1.0, alpha)), u.dtype.type(wide_h)
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(u))
        newest = basis[j]
        for k in range(j):
            q, a, c = basis[k], u.dtype.type(sums[2 * k]), u.dtype.type(sums[2 * k + 1])
            for i in range(first, last):
                entry = q[i]
                newest[i] -= a * entry
                w[i] -= c * entry
        uu = 0.0
        for i in range(first, last):
            entry = scale * newest[i]
            newest[i] = entry
            new = w[i] - h * entry
            u[i] = new
            uu += abs2(new)
        partials[chunk, 0] = uu
    add_up(partials, square, 1)


@serial
def extend(
    partials: Array,
    monitor: Array,
    columns: Array,
    height: int,
    sums: Array,
    square: Array,
    t: Array,
    estimate: Array,
    eps: float,
) -> None:
    j = monitor[STEP]
    alpha, h = _newest_column(sums, j)
    nu2 = square[0].real
    if not math.isfinite(alpha + nu2):
        monitor[FAULT] = Outcome.NON_FINITE.value
        return
    if alpha * alpha <= math.sqrt(eps):
        monitor[FAULT] = Outcome.BREAKDOWN.value
        return
    hessenberg, triangle = columns[j, :height], columns[j, height:]
    for k in range(j):
        triangle[k], hessenberg[k] = sums[2 * k], sums[2 * k + 1]
    triangle[j], hessenberg[j], hessenberg[j + 1] = alpha, h, math.sqrt(nu2)
    if j > 0:
        before = columns[j - 1]
        nu, gamma = before[j].real, t.dtype.type(0)
        for k in range(j):
            before[k] += nu * triangle[k]
            gamma += t[k] * before[k]
        before[j] = nu * alpha
        t[j] = -gamma * quotient(1.0, nu * alpha)
    tt, hh, gamma = 0.0, nu2, t.dtype.type(0)
    for k in range(j + 1):
        tt += abs2(t[k])
        hh += abs2(hessenberg[k])
        gamma += t[k] * hessenberg[k]
    pivot2 = abs2(gamma) / tt + nu2
    if pivot2 <= 16 * eps * eps * hh:
        monitor[FAULT] = Outcome.BREAKDOWN.value
    estimate[0] = nu2 / pivot2 / tt


@threaded(reorder_sums=False)
def combine(
    partials: Array, single: int, vectors: Array, weights: Array, count: int, out: Array
) -> None:
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(out))
        for i in range(first, last):
            out[i] = 0
        for k in range(count):
            vector, weight = vectors[k], out.dtype.type(weights[k])
            for i in range(first, last):
                out[i] += weight * vector[i]
