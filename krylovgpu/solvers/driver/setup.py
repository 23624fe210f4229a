"""Everything that a solver prepares once for one value type."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.preconditioners.inverse import Inverse
from krylovgpu.preconditioners.supplied import Supplied
from krylovgpu.solvers.driver.arranged import Arranged
from krylovgpu.solvers.driver.engine import Engine
from krylovgpu.solvers.driver.equilibrated import Equilibrated, InverseScales
from krylovgpu.solvers.driver.in_step import InStep
from krylovgpu.solvers.driver.iteration import Iteration, Workspace
from krylovgpu.solvers.driver.limits import GUARD
from krylovgpu.solvers.driver.nullspace import Projected, Projector
from krylovgpu.solvers.driver.reduced import Condensed
from krylovgpu.solvers.driver.system import System
from krylovgpu.solvers.driver.true_residual import TrueResidual

Method: TypeAlias = Callable[[Workspace], Iteration]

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
        method: Method,
        may_condense: bool,
        is_hermitian: bool,
    ) -> None:
        self.backend, self.ranks, self.dtype, self.wide = backend, ranks, dtype, widened(dtype)
        self.n, self.seconds, self._method = system.local.n, 0.0, method
        self.eps, self.is_hermitian = float(np.finfo(dtype).eps), is_hermitian
        self._unevenness = -1, False  # after how many updates it was found, and the finding
        with ranks.agreeing():
            may_condense &= not nullspace  # whose projections work on whole vectors
            self.arranged = arranged = Arranged(
                backend, system, dtype, preconditioner, may_condense
            )
        self._applied = M = arranged.M
        traits = ranks.gather((self.n, M.pointwise, M.rounds, M.is_identity))
        sizes, pointwise, rounds, plain = zip(*traits, strict=True)
        self._all_rows, self._is_plain = sum(sizes), all(plain)
        if ranks.size > 1:  # all must take the same steps, whatever each has chosen
            self._applied = self._in_step = InStep(M, all(pointwise), any(rounds))
        with ranks.agreeing():
            self.vectors = backend.kernels("vectors", self.n, dtype)
            self.projector = None
            if nullspace:
                basis = [arranged.inward(vector) for vector in nullspace]
                self.projector = Projector(backend, ranks, basis, self.n, self.wide)
                if not self._applied.pointwise:
                    self._applied = Projected(backend, ranks, self._applied, basis, self.n, dtype)
            self.residual = TrueResidual(backend, ranks, arranged, self.projector, self.n, dtype)
            self._batches: Engine | None = None
            self._equilibrated: Engine | None = None
            self._inverse_scales: InverseScales | None = None
            self._start_engines()

    @property
    def notes(self) -> tuple[str, ...]:
        engines = filter(None, [self.engine, self._batches, self._equilibrated])
        return (*self.arranged.M.notes, *dict.fromkeys(n for e in engines for n in e.notes))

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
        if not (self.arranged.takes_blocks and self.engine.iteration.takes_blocks):
            return None
        width = self.backend.block_width(columns)
        while width * self.n > _MOST_BATCH_ENTRIES:
            width //= 2
        if width < 2:
            return None
        if self._batches is None or self._batches.width != width:
            self._batches = None  # so that two are never held at once
            with suppress(MemoryError):  # one column at a time may still fit
                if apply := self._applied.bind(width):
                    M = _ForBatches(self._applied, apply)
                    self._batches = self._new_engine(M, width, self._method)
        return self._batches

    def has_uneven_rows(self) -> bool:
        """Whether the rows' scales differ so much that some can hide the others."""
        scales, updates = self.arranged.scales, self.arranged.updates
        if self._unevenness[0] != updates:
            ends = (float(scales.min()), float(scales.max())) if self.n else (math.inf, 0.0)
            least, greatest = zip(*self.ranks.gather(ends), strict=True)
            self._unevenness = updates, max(greatest) > GUARD * min(least)
        return self._unevenness[1]

    def equilibrated_engine(self) -> Engine | None:
        """For runs that reduce the scaled residual, unless the usual engine does that as well."""
        if (self.is_hermitian and not self._is_plain) or not self.has_uneven_rows():
            return None
        if self._equilibrated is None:
            with self.ranks.agreeing():
                self._equilibrated = self._new_equilibrated_engine()
        if self._inverse_scales:
            self._inverse_scales.refresh()
        return self._equilibrated

    def orthogonal_part(self, x: Array) -> None:
        """Remove the null space from an iterate, and keep it within the value type."""
        if self.projector:
            self.projector.apply(x, x)
            x[...] = x.astype(self.dtype, copy=False)

    def _new_equilibrated_engine(self) -> Engine:
        scales = self.arranged.scales
        if not self.is_hermitian:
            return self._new_engine(self._applied, 1, partial(Equilibrated, scales, self._method))
        self._inverse_scales = InverseScales(self.backend, scales, self.dtype)
        return self._new_engine(self._inverse_scales, 1, self._method)

    def _new_engine(self, M: Inverse, width: int, method: Method) -> Engine:
        A, monitor = self.arranged.operator, self.backend.monitor(width)
        space = Workspace(
            self.backend, self.n, self.dtype, A, M, monitor, self.ranks, self._all_rows, width
        )
        complement = self.arranged.complement
        return Engine(space, partial(Condensed, complement, method) if complement else method)

    def _start_engines(self) -> None:
        self._batches = self._equilibrated = None
        self.engine = self._new_engine(self._applied, 1, self._method)
        r, is_wide = self.engine.iteration.r, self.dtype == self.wide
        self.residual.vector = r if is_wide else self.backend.vector_block(self.n, 1, self.wide)
        self._revision = self.arranged.revision


class _ForBatches(Inverse):
    def __init__(self, inverse: Inverse, apply: Apply) -> None:
        self._apply, self.capturable = apply, inverse.capturable
        self.pointwise, self.diagonal = inverse.pointwise, inverse.diagonal

    def apply(self, r: Array, z: Array) -> None:
        self._apply(r, z)
