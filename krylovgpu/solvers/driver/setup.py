"""Everything that a solver prepares once for one value type."""

import math
from contextlib import suppress

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.ranks import Ranks
from krylovgpu.inputs.system import System, adjoint_of
from krylovgpu.operators.diagonal import Diagonal, Identity
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.solvers.driver.bases import Basis
from krylovgpu.solvers.driver.deferred import Deferring
from krylovgpu.solvers.driver.engine import Engine
from krylovgpu.solvers.driver.iteration import Method
from krylovgpu.solvers.driver.limits import GUARD
from krylovgpu.solvers.driver.matrix import SystemMatrix
from krylovgpu.solvers.driver.pace import Staleness
from krylovgpu.solvers.driver.true_residual import TrueResidual
from krylovgpu.solvers.driver.warm_start import RecentSolutions
from krylovgpu.solvers.driver.workspace import Workspace
from krylovgpu.sparse.ordering import Permutation

_MOST_BLOCK_ENTRIES = 2**28  # in each of a method's vectors


class Setup:
    """The matrix, the engines that iterate on it, and its true residual.

    `owns_M` says that `M` was set up from this matrix, and is to follow its updates. Make one,
    and its adjoint, inside `ranks.agreeing()`.
    """

    # Each is made when it is first needed.
    _blocks: Engine | None
    _equilibrated: Engine | None
    _is_uneven: bool | None
    _recent: RecentSolutions | None = None
    _adjoint: "tuple[int, Setup | None] | None"  # and the updates of M that it has seen

    def __init__(
        self,
        ranks: Ranks,
        system: System,
        M: Operator,
        owns_M: bool,
        method: Method,
        nullspace: Basis,
    ) -> None:
        self.backend, self.ranks, self.M, self.method = M.backend, ranks, M, method
        self.n, self.dtype, self.eps = M.n, M.dtype, float(np.finfo(M.dtype).eps)
        self.seconds, self._nullspace, self._errors = 0.0, nullspace, list[Exception]()
        self.staleness = Staleness() if M.can_go_stale else None
        permutation = None
        if isinstance(system, Csr) and not system.halo:
            permutation, M = M.unpermuted()
            if permutation and not owns_M:
                permutation = Permutation(self.backend, system, permutation.order)
        self.matrix = SystemMatrix(self.backend, system, M.dtype, permutation, self.n - M.n)
        self._refreshed, is_local = M if owns_M else None, M.ranks.size == 1
        ranks.require_alike("whether the preconditioner spans the ranks", is_local)
        traits = (isinstance(M, Diagonal | Identity), isinstance(M, Identity), M.rounds, M.is_fixed)
        fused, plain, rounds, fixed = zip(*ranks.gather(traits), strict=True)
        is_fused, self._is_plain, self.choices = all(fused), all(plain), tuple[str, ...]()
        if ranks.size > 1 and is_local and not is_fused:  # all must take the same steps
            self.choices = (f"preconditioned the diagonal block of each of {ranks.size} ranks",)
            M = Deferring(M, self._errors)
            M.rounds, M.is_fixed = any(rounds), all(fixed)
        basis = nullspace.permuted(permutation.order) if permutation else nullspace
        if basis and basis.is_amplified and not is_fused:
            projection = basis.projection(self.dtype)
            M = Product(projection, M, projection)
        self._applied = M
        self.residual = TrueResidual(self.backend, ranks, self.matrix, basis, self.n, self.dtype)
        self._forget_values()
        self._start_engine()

    @property
    def notes(self) -> tuple[str, ...]:
        engines = filter(None, [self.engine, self._blocks, self._equilibrated])
        of_engines = dict.fromkeys(note for engine in engines for note in engine.notes)
        return (*self.M.notes, *of_engines, *self.choices)

    def stage(self, system: System) -> list[Commit]:
        """Do all of an update that can fail, and return the rest."""
        csr = self.matrix.rounded(system) if isinstance(system, Csr) else None
        commits = self.matrix.stage(system, csr)
        if self._refreshed:  # on a LinearOperator, only an inner solve is, which takes a function
            commits.append(self._refreshed.stage(csr or system))  # type: ignore[arg-type]
        return [*commits, self._forget_values, self._mark_updated]

    def recent(self, count: int) -> RecentSolutions:
        """The last `count` solutions, which is the same number at every call."""
        if self._recent is None:
            with self.ranks.agreeing():
                self._recent = RecentSolutions(
                    self.backend, self.ranks, self.matrix, self.n, self.dtype, count
                )
        return self._recent

    def follow_operators(self) -> None:
        """Before a solve: an update may have replaced the buffers that were recorded."""
        if self._recorded != self.M.revision:
            self._start_engine()

    def raise_deferred(self) -> None:
        """After a solve: what a user's preconditioner raised on one rank is raised on all."""
        with self.ranks.agreeing():
            if self._errors:
                raise self._errors.pop()

    def adjoint(self, updates_of_M: int) -> "Setup":
        """For ``Aᴴ``, with the adjoint of the same preconditioner. It is kept until an update."""
        if self.ranks.any(self._adjoint is None or self._adjoint[0] != updates_of_M):
            self._adjoint, is_hermitian = None, self.method.needs_hermitian
            system, other = adjoint_of(self.backend, self.matrix.system(), is_hermitian), None
            if system is not None:
                M = self.M if is_hermitian else self.M.adjoint()
                other = Setup(self.ranks, system, M, False, self.method, self._nullspace)
                other.seconds, other.choices = self.seconds, self.choices
            self._adjoint = updates_of_M, other
        assert self._adjoint
        return self._adjoint[1] or self

    def block_engine(self, columns: int) -> Engine | None:
        """The last one is kept. `None` has the columns solved one after another."""
        A, M = self.matrix.operator, self._applied
        width = self.backend.block_width(columns)
        while width * self.n > _MOST_BLOCK_ENTRIES:
            width //= 2
        if width < 2 or not (self.method.takes_blocks and A.takes_blocks and M.takes_blocks):
            return None
        if self._blocks is None or self._blocks.width != width:
            self._blocks = None  # so that two are never held at once
            with suppress(MemoryError):  # one column at a time may still fit
                self._blocks = self._new_engine(self._iterated, M, width)
        return self._blocks

    def has_uneven_rows(self) -> bool:
        """Whether the rows' scales differ so much that some can hide the others."""
        if self._is_uneven is None:
            scales = self.matrix.scales
            ends = (float(scales.min()), float(scales.max())) if self.n else (math.inf, 0.0)
            least, greatest = zip(*self.ranks.gather(ends), strict=True)
            self._is_uneven = max(greatest) > GUARD * min(least)
        return self._is_uneven

    def equilibrated_engine(self) -> Engine | None:
        """For runs that reduce the scaled residual, unless the usual engine does that as well.

        BiCGStab and GMRES solve ``D⁻¹A d = D⁻¹r`` with ``M D``, and so follow the scaled norm. CG
        and MINRES would lose symmetry, and have no need: with any M that follows the rows' scales,
        their iterates do not depend on those. Where there is no M, all take ``D⁻¹`` for it.
        """
        is_hermitian = self.method.needs_hermitian
        if (
            self._equilibrated
            or (is_hermitian and not self._is_plain)
            or not self.has_uneven_rows()
        ):
            return self._equilibrated
        with self.ranks.agreeing(), np.errstate(over="ignore"):
            A, M = self._iterated, self._applied
            scales = self.matrix.scales[self.n - A.n :].astype(self.dtype)
            over_scales = Diagonal(self.backend, 1 / scales)
            if is_hermitian:
                self._equilibrated = self._new_engine(A, over_scales, 1)
            else:
                M = M if self._is_plain else Product(M, Diagonal(self.backend, scales))
                self._equilibrated = self._new_engine(Product(over_scales, A), M, 1, scales)
        return self._equilibrated

    @property
    def _iterated(self) -> Operator:
        return self.matrix.complement or self.matrix.operator

    def _new_engine(self, A: Operator, M: Operator, width: int, scales: Array = None) -> Engine:
        space = Workspace(A, M, self.ranks, self.backend.monitor(width), width)
        return Engine(self.method, space, self.n, self.matrix.complement, scales)

    def _start_engine(self) -> None:
        self._blocks = self._equilibrated = None
        self.engine, wide = self._new_engine(self._iterated, self._applied, 1), widened(self.dtype)
        is_wide = self.dtype == wide
        self.residual.vector = (
            self.engine.r if is_wide else self.backend.vector_block(self.n, 1, wide)
        )
        self._recorded = self.M.revision

    def _mark_updated(self) -> None:
        if self.staleness:
            self.staleness.is_updated = True
        if self._recent is not None:
            self._recent.has_new_matrix = True

    def _forget_values(self) -> None:
        self._is_uneven = self._equilibrated = self._adjoint = None
        if self._refreshed and self.ranks.size == 1:  # on several, a row may go on in other ranks
            self.residual.empty_rows = self._refreshed.empty_rows
