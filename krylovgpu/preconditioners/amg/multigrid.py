"""A hierarchy in use: its precision, its update, and what users see of it."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from krylovgpu.backends.arrays import Csr, narrowed
from krylovgpu.backends.commits import Commit, carry_out
from krylovgpu.backends.protocol import Backend, Precondition
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.operators.across_ranks import Redistributed
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.amg import smoothers
from krylovgpu.preconditioners.amg.cycle import Cycle
from krylovgpu.preconditioners.amg.hierarchy import Hierarchy
from krylovgpu.preconditioners.amg.precision import ILL_CONDITIONED, obstacle_to_single
from krylovgpu.preconditioners.amg.visits import faster_cycle, visits_of
from krylovgpu.preconditioners.built import BuiltPreconditioner


class Multigrid(Operator):
    """`settings` have their smoother filled in. With `frozen`, updates pass it by."""

    can_go_stale = True

    def __init__(
        self,
        backend: Backend,
        A: Csr,
        hierarchy: Hierarchy,
        settings: Any,
        choices: tuple[str, ...],
        frozen: bool = False,
    ) -> None:
        super().__init__(backend, A.n, A.dtype)
        self._share_among(ranks_of(A))
        self.hierarchy, self._frozen = hierarchy, frozen
        operators = hierarchy.operators(A)
        self.empty_rows = operators.scaling.empty_rows
        precision, obstacle = settings.precision, ""
        if precision == "auto" and narrowed(A.dtype) != A.dtype and len(operators.matrices) > 1:
            obstacle = obstacle_to_single(backend, self.ranks, operators)
            precision = "full" if obstacle else "single"
            choices += (
                f"runs the cycle in full precision: {obstacle}"
                if obstacle
                else "runs the cycle in single precision; the solve keeps its own",
            )
            settings = replace(settings, precision=precision)
        dtype = narrowed(A.dtype) if precision == "single" else A.dtype
        usual = 2 if operators.weights and operators.weights[0].ndim == 2 else 1
        entries = [entries for _, entries in hierarchy.sizes]
        sweeps = smoothers.for_levels(
            settings.smoother, int(settings.sweeps or usual), entries, bool(settings.sweeps)
        )
        if settings.cycle == "auto":
            is_hard = obstacle.startswith(ILL_CONDITIONED) or not hierarchy.is_hermitian
            cycle = faster_cycle(backend, operators, A, list(map(len, sweeps)), is_hard)
            settings = replace(settings, cycle=cycle)
        visits = visits_of(settings.cycle, hierarchy.is_hermitian)
        self._cycle = Cycle(backend, operators, dtype, sweeps, visits)
        self.label, self.notes = repr(settings), choices + hierarchy.notes
        self.rounds = dtype != A.dtype
        self.single_unit = self._cycle.unit if self.rounds else None

    def bind(self, width: int = 1) -> Precondition:
        return self._cycle.bind(width)

    bind_as_preconditioner = bind

    def stage(self, csr: Csr) -> Commit:
        if self._frozen:
            return super().stage(csr)
        operators = self.hierarchy.operators(csr)
        keep_rows = partial(setattr, self, "empty_rows", operators.scaling.empty_rows)
        return partial(carry_out, self._cycle.stage(operators), keep_rows)

    def adjoint(self) -> Operator:
        mirrored = copy(self)
        mirrored._cycle = self._cycle.adjoint()
        return mirrored


class BuiltMultigrid(BuiltPreconditioner):
    """A built preconditioner whose ``M @ r`` is one cycle.

    Attributes
    ----------
    levels : int
        The number of levels, the finest included.
    operator_complexity : float
        The entries of the matrices on all levels, divided by those of `A`.
    """

    @property
    def _sizes(self) -> list[tuple[int, int]]:
        whole = self._operator
        multigrid = whole.inner if isinstance(whole, Redistributed) else whole.unpermuted()[1]
        assert isinstance(multigrid, Multigrid)
        return multigrid.hierarchy.sizes

    @property
    def levels(self) -> int:
        return len(self._sizes)

    @property
    def operator_complexity(self) -> float:
        entries = [entries for _, entries in self._sizes]
        return sum(entries) / entries[0] if entries[0] else 1.0

    def __repr__(self) -> str:
        levels = f"{self.levels} level{'' if self.levels == 1 else 's'}"
        lines = [
            f"{super().__repr__()[:-1]}: {levels}, "
            f"operator complexity {self.operator_complexity:.2f}",
            f"  level {'rows':>12} {'entries':>14}",
        ]
        for depth, (rows, entries) in enumerate(self._sizes):
            lines.append(f"  {depth:>5} {rows:>12,} {entries:>14,}")
        return "\n".join(lines) + ">"
