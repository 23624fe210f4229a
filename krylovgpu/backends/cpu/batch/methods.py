"""CG, BiCGStab and GMRES for one member of a batch; the twin of `batch_methods.cuh`.

Each solves ``A d = r`` from ``d = 0``, for an `r` whose norm is near 1, with the diagonal
preconditioner `weights`. It returns its outcome and its steps. `solvers/methods/` cites the papers.
"""

import math
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import Scalar, abs2, entries, quotient, wide_product
from krylovgpu.backends.cpu.threads import inlined, reordering, serial
from krylovgpu.backends.protocol import Goal, Outcome


class Workspace(NamedTuple):
    indptr: Array
    indices: Array
    values: Array  # in the type to compute in, and perhaps with scaled rows
    weights: Array
    vectors: Array  # r, d, and the method's own
    basis: Array
    hessenberg: Array
    stop: Array  # another thread sets its one entry after Ctrl-C


@serial
def _multiply(space: Workspace, x: Array, y: Array) -> None:
    indptr, indices, values = space.indptr, space.indices, space.values
    for i in range(len(y)):
        total = y.dtype.type(0)
        for k in entries(indptr, i):
            total += values[k] * x[indices[k]]
        y[i] = total


@reordering
def _dot(x: Array, y: Array) -> Scalar:
    total = wide_product(x[0], y[0])
    for i in range(np.uint64(1), np.uint64(len(x))):
        total += wide_product(x[i], y[i])
    return total


@serial
def _add(factor: Scalar, x: Array, y: Array) -> None:
    """y += factor · x"""
    rounded = y.dtype.type(factor)
    for i in range(len(y)):
        y[i] += rounded * x[i]


@serial
def _extend(x: Array, factor: Scalar, y: Array) -> None:
    """y = x + factor · y, where y is not read if the factor is zero"""
    rounded = y.dtype.type(factor)
    for i in range(len(y)):
        y[i] = x[i] + rounded * y[i] if factor != 0 else x[i]


@serial
def _precondition(space: Workspace, x: Array, y: Array) -> None:
    weights = space.weights
    for i in range(len(y)):
        y[i] = weights[i] * x[i]


@inlined
def _stop_rule(space: Workspace, goal: Goal, steps: int, norm: float) -> Outcome:
    if space.stop[0] or not math.isfinite(norm):
        return Outcome.NON_FINITE
    if norm <= goal.target:
        return Outcome.TARGET
    if norm > goal.ceiling:
        return Outcome.DIVERGED
    return Outcome.LIMIT if steps >= goal.limit else Outcome.RUNNING


@serial
def cg(space: Workspace, goal: Goal, eps: float) -> tuple[Outcome, np.int64]:
    r, d, p, q = space.vectors[0], space.vectors[1], space.vectors[2], space.vectors[3]
    outcome, steps, rho, alpha = Outcome.RUNNING, np.int64(0), 0.0, 0.0
    while outcome == Outcome.RUNNING:
        # z = M r, in the place of q;  ρ = rᴴz;  β = ρ / ρ₋₁;  p = z + β p
        _precondition(space, r, q)
        previous, rho = rho, _dot(r, q).real
        beta = quotient(rho, previous)
        _extend(q, beta, p)
        # q = A p;  α = ρ / pᴴq.  If ρ or pᴴq vanishes or changes sign, A or M is indefinite.
        _multiply(space, p, q)
        pq = _dot(p, q).real
        if not math.isfinite(rho + pq):
            return Outcome.NON_FINITE, steps
        if rho == 0 or pq == 0 or beta < 0 or alpha / (rho / pq) < 0:
            return Outcome.INDEFINITE, steps
        alpha = rho / pq
        _add(alpha, p, d)
        _add(-alpha, q, r)
        steps += 1
        outcome = _stop_rule(space, goal, steps, math.sqrt(_dot(r, r).real))
    return outcome, steps


@serial
def bicgstab(space: Workspace, goal: Goal, eps: float) -> tuple[Outcome, np.int64]:
    r, d, shadow, p = space.vectors[0], space.vectors[1], space.vectors[2], space.vectors[3]
    v, t, z = space.vectors[4], space.vectors[5], space.vectors[6]
    for i in range(len(r)):
        shadow[i] = p[i] = r[i]
    rho, steps = _dot(r, r), np.int64(0)
    tiny = eps / 2 * math.sqrt(rho.real)  # a product with r̂ is noise once its cosine is this small
    while True:
        # v = A M p;  α = ρ / r̂ᴴv;  d += α M p;  s = r − α v, in the place of r
        _precondition(space, p, z)
        _multiply(space, z, v)
        shadow_v, vv = _dot(shadow, v), _dot(v, v).real
        if not abs(shadow_v) > tiny * math.sqrt(vv):
            return Outcome.BREAKDOWN if math.isfinite(vv) else Outcome.NON_FINITE, steps
        alpha = rho / shadow_v
        _add(alpha, z, d)
        _add(-alpha, v, r)
        # t = A M s;  ω = tᴴs / tᴴt;  d += ω M s;  r = s − ω t;  ρ = r̂ᴴr
        _precondition(space, r, z)
        _multiply(space, z, t)
        omega = quotient(_dot(t, r), _dot(t, t))
        _add(omega, z, d)
        _add(-omega, t, r)
        previous, rho, norm = rho, _dot(shadow, r), math.sqrt(_dot(r, r).real)
        steps += 1
        outcome = _stop_rule(space, goal, steps, norm)
        if outcome != Outcome.RUNNING:
            return outcome, steps
        if omega == 0 or abs(rho) <= tiny * norm:
            return Outcome.BREAKDOWN, steps
        # β = (ρ / ρ₋₁)(α / ω);  p = r + β (p − ω v)
        _add(-omega, v, p)
        _extend(r, rho / previous * (alpha / omega), p)


@serial
def gmres(space: Workspace, goal: Goal, eps: float) -> tuple[Outcome, np.int64]:
    """One cycle, with modified Gram-Schmidt. Givens rotations turn H into the triangle R."""
    w, d, z, basis = space.vectors[0], space.vectors[1], space.vectors[2], space.basis
    m, small = len(basis), space.hessenberg
    cosines, sines, g, R = small[:m], small[m : 2 * m], small[2 * m : 3 * m], small[3 * m :]
    outcome, j = Outcome.RUNNING, np.int64(0)
    nu = rest = math.sqrt(_dot(w, w).real)
    while outcome == Outcome.RUNNING:
        # vⱼ = w / ν;  w = A M vⱼ
        for i in range(len(w)):
            basis[j, i] = w[i] * (1 / nu)
        _precondition(space, basis[j], z)
        _multiply(space, z, w)
        # hₖ = vₖᴴw;  w −= hₖ vₖ;  ν = ‖w‖.  The earlier rotations act on h as it arises.
        column, last, hh = R[j * (j + 1) // 2 :], small.dtype.type(0), 0.0
        for k in range(j + 1):
            h = _dot(basis[k], w)
            _add(-h, basis[k], w)
            hh += abs2(h)
            if k > 0:
                column[k - 1] = cosines[k - 1].conjugate() * last + sines[k - 1] * h
                h = cosines[k - 1] * h - sines[k - 1] * last
            last = h
        nu = math.sqrt(_dot(w, w).real)
        pivot = math.sqrt(abs2(last) + nu * nu)
        if not pivot > 4 * eps * math.sqrt(hh + nu * nu):
            outcome = Outcome.BREAKDOWN if math.isfinite(hh + nu) else Outcome.NON_FINITE
            break
        # The new rotation removes ν, and leaves the least residual in `rest`.
        cosines[j], sines[j], column[j] = last / pivot, nu / pivot, pivot
        g[j], rest = cosines[j].conjugate() * rest, -nu / pivot * rest
        j += 1
        outcome = _stop_rule(space, goal, j, abs(rest))
    # R y = g;  d = M V y
    for k in range(j - 1, -1, -1):
        column = R[k * (k + 1) // 2 :]
        y = g[k] / column[k]
        _add(-y, column, g[:k])
        _add(y, basis[k], d)
    _precondition(space, d, d)
    return outcome, j


BY_NAME = {"cg": cg, "bicgstab": bicgstab, "gmres": gmres}
