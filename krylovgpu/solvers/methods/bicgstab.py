"""BiCGStab, preconditioned from the right.

H. A. van der Vorst, "Bi-CGSTAB: a fast and smoothly converging variant of Bi-CG for the solution
of nonsymmetric linear systems", SIAM J. Sci. Stat. Comput. 13 (1992).
"""

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.iteration import Iteration, Method
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.workspace import Workspace

MOST_FRUITLESS_BREAKDOWNS = 30


class _Iteration(Iteration):
    def __init__(self, space: Workspace) -> None:
        self.space, self.kernels = space, space.kernels(kernels.BiCGStab)
        self.d, self.shadow, self.v, self.t = (space.vector() for _ in range(4))
        (self.p, self.mp), (self.r, self.ms) = space.with_image(), space.with_image()
        self.rho = space.scalars(2)  # r̂ᴴr and rᴴr
        self.shadow_v = space.scalars(2)  # r̂ᴴv and vᴴv
        self.st = space.scalars(2)  # sᴴt and tᴴt
        self.previous = space.scalars(4)  # ρ, α and ω of the step before; r̂ᴴr̂
        self.square = self.rho[1:]
        # A product with r̂ is noise once its cosine is at rounding level; a restart does better.
        self.tiny = float(np.finfo(space.dtype).eps) / 2

    def start(self, norm: float) -> None:
        for array in (self.d, self.p, self.v, self.previous):
            array.fill(0)
        self.shadow[...] = self.r
        self.space.dots(self.shadow, self.r, self.rho)
        self.space.total(self.rho)
        self.previous[3:] = self.square

    def step(self) -> None:
        space, kernels, rho = self.space, self.kernels, self.rho
        r, p, v, t, mp, ms = self.r, self.p, self.v, self.t, self.mp, self.ms
        # β = (ρ / ρ₋₁)(α / ω);  p = r + β (p − ω v);  v = A M p
        kernels.update_direction(p, r, v, space.weights, mp, rho, self.previous)
        space.precondition(p, mp)
        space.multiply(mp, v, self.shadow, self.shadow_v)
        # α = ρ / r̂ᴴv;  s = r − α v, in the place of r;  t = A M s
        kernels.take_half_step(r, v, space.weights, ms, rho, self.shadow_v)
        space.precondition(r, ms)
        space.multiply(ms, t, r, self.st)
        # ω = tᴴs / tᴴt;  d += α M p + ω M s;  r = s − ω t;  ρ = r̂ᴴr.
        # A vanishing ρ, r̂ᴴv or ω is a breakdown, and leaves d as it was.
        scalars = (rho, self.shadow_v, self.st, self.previous, self.tiny)
        kernels.finish_step(space.monitor, self.d, r, mp, ms, t, self.shadow, *scalars)
        space.total(rho)

    def correction(self, steps: int) -> Array:
        return self.d


class BiCGStab(Solver):
    """BiCGStab, for any square matrix, in fixed memory. After a breakdown it starts afresh.

    See `Solver` for the arguments.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.convection(10)
    >>> kg.BiCGStab(A, preconditioner=kg.ILU0()).solve(np.ones(1000)).converged
    True
    """

    def _method(self) -> Method:
        # The residual swings widely, so being high at a breakdown says little.
        return Method(
            _Iteration,
            takes_blocks=True,
            may_reduce=True,
            most_fruitless_breakdowns=MOST_FRUITLESS_BREAKDOWNS,
        )
