"""Restarted GMRES, preconditioned from the right, and its flexible form.

Y. Saad and M. H. Schultz, SIAM J. Sci. Stat. Comput. 7 (1986); Y. Saad, SIAM J. Sci. Comput. 14
(1993). Gram-Schmidt is done twice, the second time a step late, so that a step reads the basis
twice and not four times: DCGS2, D. Bielich and others, Parallel Computing 112 (2022).

Step j multiplies û, which has been orthogonalised once, and only then turns it into the basis
vector qⱼ. So the vectors that were multiplied are the columns of Q R, with a triangular R close to
the identity, and ``A M Q R = Q H``.
"""

from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, narrowed
from krylovgpu.inputs import options
from krylovgpu.solvers.driver.iteration import Iteration, Method
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.workspace import Workspace


class _Iteration(Iteration):
    def __init__(self, space: Workspace, restart: int, flexible: bool) -> None:
        self.space = space
        if not flexible and (space.M.rounds or not space.M.is_fixed):  # M Q y would be wrong
            flexible = True
            self.notes = ("ran as flexible GMRES, because the preconditioner rounds or varies",)
        self.most_steps = m = restart
        self.basis = space.backend.xp.empty((m, space.n), space.dtype)
        self.single_unit = space.M.single_unit  # more digits of z are not worth keeping
        kept_type = space.dtype if self.single_unit is None else narrowed(space.dtype)
        self.directions = space.backend.xp.empty((m, space.n), kept_type) if flexible else None
        self.kernels = space.kernels(kernels.GMRES, sums=2 * m)
        self.r, self.z, self.w = (space.vector() for _ in range(3))  # r goes on as u
        self.unit = space.source_of(self.z, spare=self.w)
        self.height = m + 1
        self.columns = space.scalars(m * 2 * self.height).reshape(m, -1)  # columns of H, then of R
        self.projections = space.scalars(2 * m)  # qₖᴴû and qₖᴴw, in pairs
        self.u_square, self.square = space.scalars(2), space.scalars(1)
        self.t = space.scalars(m)  # t H = 0, and the least residual is 1 / ‖t‖
        self.weights = space.scalars(m)
        self.eps = float(np.finfo(space.dtype).eps)

    def start(self, norm: float) -> None:
        self.norm = norm
        self.t.fill(1 / norm)
        self.space.dots(self.r, self.r, self.u_square)
        self.space.total(self.u_square)

    def step(self) -> None:
        space, monitor, kernels = self.space, self.space.monitor, self.kernels
        u, z, w, u_square, projections = self.r, self.z, self.w, self.u_square, self.projections
        # û = u / ‖u‖;  z = M û;  w = A z
        kernels.normalize(u, u_square, space.weights, self.unit)
        space.precondition(self.unit, z)
        if self.single_unit is not None:
            kernels.keep_single(monitor, z, self.single_unit, self.directions)
        elif self.directions is not None:
            kernels.keep(monitor, z, self.directions)
        space.multiply(z, w)
        # a = Qᴴû;  c = Qᴴw
        kernels.project(monitor, self.basis, u, w, u_square, projections)
        space.total(projections)
        # α = ‖û − Q a‖;  qⱼ = (û − Q a) / α;  u = w − Q c − qⱼ qⱼᴴw
        kernels.orthogonalize(monitor, self.basis, u, w, u_square, projections)
        space.total(u_square[:1])
        # (a, α) is column j of R, and completes column j − 1 of H;  (c, qⱼᴴw, ‖u‖) is column j
        small = (self.columns, self.height, projections, u_square, self.t)
        kernels.extend(monitor, *small, self.square, self.eps)

    def correction(self, steps: int) -> Array:
        backend = self.space.backend
        columns = backend.to_host(self.columns[:steps]).T
        H, R = columns[: steps + 1], columns[self.height : self.height + steps]
        y = _least_squares(H, self.norm * R[0, 0])
        if self.directions is not None:
            # d = Z y
            backend.assign(self.weights[:steps], y)
            is_single = self.single_unit is not None
            self.kernels.combine(int(is_single), self.directions, self.weights, steps, self.z)
            if is_single:
                self.z *= self.single_unit
        else:
            # d = M Q R y
            backend.assign(self.weights[:steps], R @ y)
            self.kernels.combine(0, self.basis, self.weights, steps, self.w)
            self.space.apply_M(self.w, self.z)
        return self.z


def _least_squares(H: Array, beta: complex) -> Array:
    """The y that minimises ``‖β e₀ − H y‖``, by a QR factorisation."""
    from scipy.linalg import get_lapack_funcs

    right_side = np.zeros(len(H), H.dtype)
    right_side[0] = beta
    _, y, _ = get_lapack_funcs("gels", [H])(H, right_side)
    return y[:-1]


class GMRES(Solver):
    """Restarted GMRES, for any square matrix. Its residual never rises.

    It takes the arguments of `Solver`, and these two.

    Parameters
    ----------
    restart : int
        Steps between restarts, which is also the number of basis vectors kept.
    flexible : bool
        Allow a preconditioner that changes from step to step, as a function of yours may. It keeps
        twice as many vectors. With an inner solve for a preconditioner, GMRES does so by itself.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.convection(10)
    >>> kg.GMRES(A, restart=20, preconditioner=kg.ILU0()).solve(np.ones(1000)).method
    "GMRES(restart=20) + ILU0(ordering='natural')"
    """

    def __init__(self, A: Any, *, restart: int = 30, flexible: bool = False, **common: Any) -> None:
        self._own_options = {"restart": restart, "flexible": flexible}
        super().__init__(A, **common)

    @staticmethod
    def _check_own_options(given: dict[str, Any]) -> None:
        options.count("restart", given["restart"], least=1)
        options.flag("flexible", given["flexible"])

    def _label(self) -> str:
        restart, flexible = self._own_options.values()
        return f"GMRES(restart={int(restart)}{', flexible=True' if flexible else ''})"

    def _method(self) -> Method:
        restart, flexible = self._own_options.values()
        restart = max(1, min(int(restart), self.shape[0]))
        return Method(partial(_Iteration, restart=restart, flexible=flexible), is_flexible=True)
