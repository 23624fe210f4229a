"""Everything that a solver prepares once for one value type."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.preconditioners.inverse import Inverse
from krylovgpu.preconditioners.supplied import Supplied
from krylovgpu.solvers.arranged import Arranged
from krylovgpu.solvers.condensed import Condensed
from krylovgpu.solvers.engine import Engine
from krylovgpu.solvers.in_step import InStep
from krylovgpu.solvers.iteration import Iteration, Workspace
from krylovgpu.solvers.norms import two_norm
from krylovgpu.solvers.nullspace import Projected, Projector
from krylovgpu.solvers.system import System

_MOST_BATCH_ENTRIES = 2**28  # in each of a method's vectors


class Setup:
    """The arranged system, the engines that iterate on it, and its true residual."""

    def __init__(
        self,
        backend: Backend,
        ranks: Ranks,
        system: System,
        dtype: DType,
        preconditioner: Supplied,
        nullspace: list[Array],
        new_iteration: Callable[[Workspace], Iteration],
        may_condense: bool,
    ) -> None:
        self.backend, self.ranks, self.dtype, self.wide = backend, ranks, dtype, widened(dtype)
        self.n, self.seconds, self._new_iteration = system.local.n, 0.0, new_iteration
        with ranks.agreeing():
            may_condense &= not nullspace  # whose projections work on whole vectors
            self.arranged = arranged = Arranged(
                backend, system, dtype, preconditioner, may_condense
            )
        if arranged.complement:
            self._new_iteration = partial(Condensed, arranged.complement, new_iteration)
        self._applied = M = arranged.M
        sizes, pointwise, rounds = zip(*ranks.gather((self.n, M.pointwise, M.rounds)), strict=True)
        self._all_rows = sum(sizes)
        if ranks.size > 1:  # all must take the same steps, whatever each has chosen
            self._applied = self._in_step = InStep(M, all(pointwise), any(rounds))
        with ranks.agreeing():
            self.vectors = backend.kernels("vectors", self.n, dtype)
            self._sums, self._is_finite = backend.batch(1, 1, self.wide), backend.finite_test()
            self.projector = None
            if nullspace:
                basis = [arranged.inward(vector) for vector in nullspace]
                self.projector = Projector(backend, ranks, basis, self.n, self.wide)
                if not self._applied.pointwise:
                    self._applied = Projected(backend, ranks, self._applied, basis, self.n, dtype)
            self._batches: Engine | None = None
            self._start_engines()

    def raise_deferred(self) -> None:
        """After a solve: what a user's preconditioner raised on one rank is raised on all."""
        if self.ranks.size > 1:
            with self.ranks.agreeing():
                self._in_step.raise_deferred()

    def follow_preconditioner(self) -> None:
        """Before a solve: an update may have replaced the buffers that were recorded."""
        if self._revision != self.arranged.revision:
            self._start_engines()

    def batch_engine(self, columns: int) -> Engine | None:
        """The last one is kept. `None` has the columns solved one after another."""
        if not (self.arranged.takes_batches and self.engine.iteration.takes_batches):
            return None
        width = self.backend.batch_width(columns)
        while width * self.n > _MOST_BATCH_ENTRIES:
            width //= 2
        if width < 2:
            return None
        if self._batches is None or self._batches.width != width:
            self._batches = None  # so that two are never held at once
            with suppress(MemoryError):  # one column at a time may still fit
                if apply := self._applied.for_batches(width):
                    self._batches = self._new_engine(_ForBatches(self._applied, apply), width)
        return self._batches

    def true_residual(self, b: Array, x: Array | None) -> tuple[float, float]:
        """Form ``b − A x`` in `residual`, in double precision, less its part in the null space.

        Returns the norms of what is left and of that part.
        """
        if x is None:
            self.residual[...] = b
        else:
            self.arranged.exact_operator.multiply(x, self.residual)
            with np.errstate(all="ignore"):
                self.backend.xp.subtract(b, self.residual, out=self.residual)
            if not self._is_finite(x):  # an empty column of A would hide it
                self.residual.fill(np.nan)
        null_part = self.projector.split(self.residual) if self.projector else 0.0
        return self.norm(self.residual), null_part

    def orthogonal_part(self, x: Array) -> None:
        """Remove the null space from an iterate, and keep it within the value type."""
        if self.projector:
            self.projector.apply(x, x)
            x[...] = x.astype(self.dtype, copy=False)

    def norm(self, wide: Array) -> float:
        return two_norm(self.backend, self.ranks, self.vectors, wide, self._sums)

    def _new_engine(self, M: Inverse, width: int) -> Engine:
        A, monitor = self.arranged.operator, self.backend.monitor(width)
        space = Workspace(
            self.backend, self.n, self.dtype, A, M, monitor, self.ranks, self._all_rows, width
        )
        return Engine(space, self._new_iteration)

    def _start_engines(self) -> None:
        self._revision, self._batches = self.arranged.revision, None
        self.engine = self._new_engine(self._applied, 1)
        r = self.engine.iteration.r
        self.residual = r if self.dtype == self.wide else self.backend.batch(self.n, 1, self.wide)


class _ForBatches(Inverse):
    def __init__(self, inverse: Inverse, apply: Apply) -> None:
        self._apply, self.capturable = apply, inverse.capturable
        self.pointwise, self.diagonal = inverse.pointwise, inverse.diagonal

    def apply(self, r: Array, z: Array) -> None:
        self._apply(r, z)
