"""Conjugate gradients.

M. R. Hestenes and E. Stiefel, "Methods of conjugate gradients for solving linear systems",
J. Res. Nat. Bur. Standards 49 (1952).
"""

from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.iteration import Iteration, Workspace
from krylovgpu.solvers.driver.solver import Solver


class _Iteration(Iteration):
    takes_blocks = True

    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.kernels, self.vectors = space.kernels("cg"), space.kernels("vectors")
        self.d, self.r, self.q = (space.vector() for _ in range(3))
        self.p = space.operand()
        # Across ranks, M is applied at the end of a step, so that its sum travels with rᴴr. That
        # wastes the last application, and saves a third of the collective sums.
        self.applies_first = not space.M.pointwise and space.ranks.size == 1
        # A pointwise M is easily undone, so z is kept in the place of r, and M is read once a step.
        # Applied first, z is spent before q is formed.
        self.z = self.r if space.M.pointwise else self.q if self.applies_first else space.vector()
        self.rho = space.scalars(2)  # rᴴz and rᴴr
        self.pq = space.scalars(2)
        self.previous = space.scalars(2)  # ρ and α of the step before
        self.square, self.coefficients = self.rho[1:], self.previous

    def start(self, norm: float) -> None:
        for array in (self.d, self.p, self.previous):
            array.fill(0)
        if self.space.M.pointwise:
            self.kernels.weigh(self.r, self.space.M.diagonal, self.rho)
        elif not self.applies_first:
            self.precondition(self.z)
        self.space.total(self.rho)

    def precondition(self, z: Array) -> None:
        # z = M r;  ρ = rᴴz
        self.space.M.apply(self.r, z)
        self.vectors.dots(z, self.r, self.rho)

    def step(self) -> None:
        A, M, monitor = self.space.A, self.space.M, self.space.monitor
        d, r, z, p, q = self.d, self.r, self.z, self.p, self.q
        if self.applies_first:
            self.precondition(z)
        # d += α p, a step late, while p is being read anyway;  β = ρ / ρ₋₁;  p = z + β p
        self.kernels.update_direction(d, p, z, self.rho, self.previous)
        # q = A p
        A.multiply(p, q, p, self.pq)
        # α = ρ / pᴴq;  r −= α q;  for a pointwise M, the next ρ in passing.
        # If ρ or pᴴq vanishes or changes sign, A or M is indefinite.
        self.kernels.update_residual(monitor, r, q, M.diagonal, self.pq, self.rho, self.previous)
        if not (M.pointwise or self.applies_first):
            self.precondition(z)
        self.space.total(self.rho)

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
    _may_condense = True

    def _iteration(self, space: Workspace) -> Iteration:
        return _Iteration(space)
