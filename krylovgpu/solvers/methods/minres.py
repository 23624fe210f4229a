"""MINRES, with a definite preconditioner.

C. C. Paige and M. A. Saunders, "Solution of sparse indefinite systems of linear equations", SIAM J.
Numer. Anal. 12 (1975). It minimises the residual in the norm of M, so the residual itself is
carried along for the stop rule: S.-C. Choi, Paige and Saunders, SIAM J. Sci. Comput. 33 (2011).

The Lanczos vectors u and the directions w are kept unscaled: β and γ come a step too late.

A step adds a rounding error of about ``eps · κ²`` times its length to the residual, where κ is the
condition number met so far: G. Sleijpen, H. van der Vorst and J. Modersitzki, SIAM J. Matrix Anal.
Appl. 22 (2000). A run ends as a breakdown when these errors could undo it. On a singular system
with no solution, that is before x explodes.
"""

import math

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.iteration import Iteration, Method
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.workspace import Workspace

_ALLOWANCE = 1e3  # in residuals at the start; the bound is seldom approached


class _Iteration(Iteration):
    def __init__(self, space: Workspace) -> None:
        self.space, self.kernels = space, space.kernels(kernels.MINRES, sums=4)
        self.d, self.r, self.z, self.q = (space.vector() for _ in range(4))
        self.u, self.old_u, self.w, self.old_w = (space.vector() for _ in range(4))
        self.zq = space.scalars(2)
        self.zu = space.scalars(4)  # zᴴu and uᴴu; then rᴴu and rᴴr, from which the next rᴴr follows
        self.square = space.scalars(1)
        self.state = space.backend.xp.zeros(15)  # see `start`
        self.eps = float(np.finfo(space.dtype).eps)

    def start(self, norm: float) -> None:
        for array in (self.d, self.old_u, self.w, self.old_w):
            array.fill(0)
        self.u[...] = self.r
        self.space.apply_M(self.u, self.z)
        self.space.dots(self.z, self.u, self.zu)
        self.space.total(self.zu[:1])
        zu = float(self.space.backend.to_host(self.zu)[0].real)
        # The sign of M;  β and β₋₁;  the last rotation (c, s);  δ̄, ε and φ̄;  γ and γ₋₁;  ‖T‖.
        sign, beta = math.copysign(1, zu), math.sqrt(abs(zu))
        recurrence = [sign, beta, 0, -1, 0, 0, 0, beta, 0, 0, 0]
        # The Gram matrix of the last two w / γ, and the rounding error that is still allowed.
        self.space.backend.assign(self.state, np.array([*recurrence, 0, 0, 0, _ALLOWANCE * beta]))

    def step(self) -> None:
        space, kernels, u, w, z, q = self.space, self.kernels, self.u, self.w, self.z, self.q
        # q = A z;  α = zᴴq / β²
        space.multiply(z, q, z, self.zq)
        # w = z / β − δ w / γ − ε w₋₁ / γ₋₁;  u = (q − α u) / β − β u₋₁ / β₋₁;  z = M u;  β² = zᴴu
        vectors = (u, self.old_u, w, self.old_w, z, q, self.r)
        kernels.extend(*vectors, space.weights, self.state, self.zq, self.zu)
        space.precondition(u, z, self.zu)
        space.total(self.zu)
        # A rotation (c, s) removes β and gives γ;  d += c φ̄ w / γ;  r = s² r − c φ̄ u / γ;  φ̄ = s φ̄
        scalars = (self.state, self.zq, self.zu, self.square, self.eps)
        kernels.rotate(space.monitor, self.d, self.r, w, u, *scalars)

    def correction(self, steps: int) -> Array:
        return self.d


class MINRES(Solver):
    """MINRES, for a Hermitian matrix, definite or not, and a Hermitian definite preconditioner.

    See `Solver` for the arguments.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> kg.MINRES(np.diag([1.0, -1.0])).solve([1, 1]).x.round(12)
    array([ 1., -1.])
    """

    _needs_hermitian = True

    def _method(self) -> Method:
        return Method(_Iteration, needs_hermitian=True)
