"""Conjugate gradients.

M. R. Hestenes and E. Stiefel, "Methods of conjugate gradients for solving linear systems",
J. Res. Nat. Bur. Standards 49 (1952).
"""

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.iteration import Iteration, Method
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.workspace import PreconditionedResidual, Workspace


class _Iteration(Iteration):
    def __init__(self, space: Workspace) -> None:
        self.space, self.kernels = space, space.kernels(kernels.CG)
        self.d, self.p, self.q = space.vector(), space.operand(), space.vector()
        self.residual = residual = PreconditionedResidual(space, self.kernels, spare=self.q)
        self.r, self.z, self.rho = residual.r, residual.z, residual.rho  # ρ = rᴴz, and rᴴr
        self.pq = space.scalars(2)
        self.previous = space.scalars(2)  # ρ and α of the step before
        self.square, self.coefficients = self.rho[1:], self.previous

    def start(self, norm: float) -> None:
        for array in (self.d, self.p, self.previous):
            array.fill(0)
        self.residual.start()

    def step(self) -> None:
        space, p, q, rho, previous = self.space, self.p, self.q, self.rho, self.previous
        # z = M r;  ρ = rᴴz
        self.residual.precondition()
        # d += α p, a step late, while p is being read anyway;  β = ρ / ρ₋₁;  p = z + β p
        self.kernels.update_direction(self.d, p, self.z, rho, previous)
        # q = A p
        space.multiply(p, q, p, self.pq)
        # α = ρ / pᴴq;  r −= α q.  If ρ or pᴴq vanishes or changes sign, A or M is indefinite.
        self.kernels.update_residual(
            space.monitor, self.r, q, space.weights, self.pq, rho, previous
        )
        self.residual.changed()

    def correction(self, steps: int) -> Array:
        # d + α p
        self.kernels.settle(self.d, self.p, self.previous, self.q)
        return self.q


class CG(Solver):
    """Conjugate gradients, for a Hermitian definite matrix and preconditioner.

    See `Solver` for the arguments.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.poisson((30, 30))
    >>> solver = kg.CG(A, preconditioner=kg.IC0(), rtol=1e-8)
    >>> solver.solve(np.ones(900)).converged
    True
    """

    _needs_hermitian = True

    def _method(self) -> Method:
        return Method(_Iteration, needs_hermitian=True, takes_blocks=True, may_reduce=True)
