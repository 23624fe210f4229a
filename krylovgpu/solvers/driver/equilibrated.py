"""Iterating on a system whose rows are divided by D, the largest magnitude in each.

BiCGStab and GMRES then solve ``D⁻¹A d = D⁻¹r`` with the preconditioner ``M D``. The spectrum is
that of ``A M``, but the norm that they follow is the scaled one. CG and MINRES would lose symmetry,
and have no need: with any M that follows the rows' scales, their iterates do not depend on them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.inverse import Diagonal, Inverse
from krylovgpu.solvers.driver.iteration import Iteration, Workspace


class InverseScales(Diagonal):
    """``D⁻¹``, for CG and MINRES where the user has given no preconditioner."""

    def __init__(self, backend: Backend, scales: Array, dtype: np.dtype) -> None:
        self._backend, self._scales = backend, scales
        self.diagonal = backend.xp.ones(len(scales), dtype)

    def refresh(self) -> None:
        with np.errstate(over="ignore"):
            self.diagonal[...] = 1 / self._scales


class Equilibrated(Iteration):
    """Its `r` is that for A. The norms that it takes and reports are those of ``D⁻¹r``."""

    def __init__(
        self, scales: Array, method: Callable[[Workspace], Iteration], space: Workspace
    ) -> None:
        self._scales = scales = scales[len(scales) - space.n :]  # a Schur complement's come last
        M = space.M if space.M.is_identity else _TimesScales(space, scales)
        self._inner = inner = method(replace(space, A=_OverScales(space, scales), M=M))
        self.r, self.square, self.most_steps = inner.r, inner.square, inner.most_steps
        self.most_fruitless_breakdowns = inner.most_fruitless_breakdowns
        self.first_row_scale = scales[:1]

    def start(self, norm: float) -> None:
        with np.errstate(all="ignore"):
            self.r /= self._scales
        self._inner.start(norm)

    def step(self) -> None:
        with np.errstate(all="ignore"):  # the stop rule reports what is not finite
            self._inner.step()

    def correction(self, steps: int) -> Array:
        with np.errstate(all="ignore"):
            return self._inner.correction(steps)


class _OverScales:
    def __init__(self, space: Workspace, scales: Array) -> None:
        self._space, self._scales, self._vectors = space, scales, space.kernels("vectors")
        self.capturable = space.A.capturable

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        self._space.A.multiply(x, y)
        y /= self._scales
        if w is not None:
            self._vectors.dots(w, y, sums)
            self._space.total(sums)


class _TimesScales(Inverse):
    def __init__(self, space: Workspace, scales: Array) -> None:
        self._M, self._scales, self._xp = space.M, scales, space.backend.xp
        self._unscaled = space.vector()
        self.capturable, self.rounds = space.M.capturable, space.M.rounds

    def apply(self, r: Array, z: Array) -> None:
        self._M.apply(self._xp.multiply(r, self._scales, out=self._unscaled), z)
