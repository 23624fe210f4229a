"""CG as SciPy runs it, on matrices for which our own CG would stop or be another method."""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.iteration import Iteration, Method
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.workspace import Workspace


class _Iteration(Iteration):
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.d, self.r, self.z, self.p, self.q = (space.vector() for _ in range(5))
        self.rho, self.pq, self.rr = (space.scalars(2) for _ in range(3))
        self.previous_rho, self.factor = space.scalars(1), space.scalars(1)
        self.square = self.rr[:1]

    def start(self, norm: float) -> None:
        self.d.fill(0)
        self.p.fill(0)
        self.previous_rho.fill(1)

    def step(self) -> None:
        xp, rho, factor = self.space.backend.xp, self.rho[:1], self.factor
        d, r, z, p, q = self.d, self.r, self.z, self.p, self.q
        # z = M r;  ρ = rᴴz;  p = z + (ρ / ρ₋₁) p
        self.space.apply_M(r, z)
        self.space.dots(r, z, self.rho)
        with np.errstate(all="ignore"):  # the stop rule reports what is not finite
            p *= xp.divide(rho, self.previous_rho, out=factor)
            p += z
        self.previous_rho[...] = rho
        # q = A p;  α = ρ / pᴴq;  d += α p;  r −= α q
        self.space.multiply(p, q, p, self.pq)
        with np.errstate(all="ignore"):
            xp.divide(rho, self.pq[:1], out=factor)
            d += xp.multiply(factor, p, out=z)
            r -= xp.multiply(factor, q, out=z)
        self.space.dots(r, r, self.rr)

    def correction(self, steps: int) -> Array:
        return self.d


class UncheckedCG(Solver):
    """CG's recurrence with coefficients of any sign or phase, which often gets through."""

    def _method(self) -> Method:
        return Method(_Iteration)
