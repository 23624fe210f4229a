"""Which methods to try, and in which order. docs/choosing.md has the same rules as tables.

Candidates are made one at a time, so nothing is spent on those that are never reached.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from krylovgpu.auto import cost
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.traits import Traits
from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import ZeroPivotError
from krylovgpu.operators.built import Built
from krylovgpu.preconditioners import (
    AMG,
    CPR,
    IC0,
    ILU0,
    ILUT,
    LU,
    BlockILU0,
    FieldSplit,
    Jacobi,
    Preconditioner,
    ShiftedLaplacian,
)
from krylovgpu.result import Status
from krylovgpu.solvers import Krylov
from krylovgpu.sparse.blocks import detect_block_size

CG, MINRES, BiCGStab, GMRES = map(Krylov, ["cg", "minres", "bicgstab", "gmres"])
_LONG_GMRES, _FLEXIBLE_GMRES = Krylov("gmres", restart=100), Krylov("gmres", flexible=True)
_LARGEST_BLOCK = 8
# Jacobi takes 3 or 4 steps for each point across a mesh, and multigrid costs some 300 of those.
_MULTIGRID_FROM_POINTS = 70
# Without symmetry multigrid costs twice as much, and factors in natural order keep up for longer.
_FACTORS_TO_POINTS = 200
# Steps in a first round: on Jacobi, about what the next candidate's set-up would cost.
_FEW_STEPS, _SOME_STEPS, _MANY_STEPS = 60, 300, 1000


@dataclass(frozen=True)
class Candidate:
    method: Krylov
    preconditioner: Any
    steps: int  # in its first round
    why: str
    patient: bool = False  # a last resort: it goes on as long as it gains

    @property
    def key(self) -> tuple[object, object]:
        M = self.preconditioner
        return self.method, repr(M) if isinstance(M, Preconditioner) else id(M)


class FallbackSequence:
    """`csr` is `None` for an operator. Call `record` after each candidate."""

    def __init__(self, backend: Backend, csr: Csr | None, traits: Traits, notes: list[str]) -> None:
        self._backend, self._csr, self._traits = backend, csr, traits
        self._outcomes: dict[object, Status | None] = {}
        self._may_be_definite = traits.hermitian and (csr is None or traits.one_signed)
        self._notes = notes  # it adds what it leaves out

    def record(self, candidate: Candidate, status: Status | None) -> None:
        """`None` if the set-up failed."""
        self._outcomes[candidate.key] = status
        if status is Status.INDEFINITE and isinstance(candidate.preconditioner, Jacobi | IC0):
            self._may_be_definite = False  # these are definite, so A is not

    def candidates(self, fixed: Fixed) -> Iterator[Candidate]:
        if fixed.has_preconditioner or self._csr is None:
            candidates = self._methods(fixed.preconditioner)
        else:
            candidates = self._preconditioners(self._csr, any_kind=not fixed.needs_hermitian)
        for candidate in candidates:
            candidate = replace(candidate, method=fixed.method or candidate.method)
            if candidate.key not in self._outcomes or (
                candidate.patient and self._outcomes[candidate.key] is Status.MAX_ITERATIONS
            ):
                yield candidate

    def _methods(self, M: Any) -> Iterator[Candidate]:
        seems = "A is" if self._csr else "two products show that A is"
        is_fixed = (
            M._as_preconditioner().is_fixed if isinstance(M, Built) else not isinstance(M, Krylov)
        )
        if is_fixed and self._traits.hermitian and not _spoils_symmetry(M):
            if self._may_be_definite:
                yield Candidate(CG, M, _MANY_STEPS, f"{seems} Hermitian, and may be definite", True)
            yield Candidate(MINRES, M, _MANY_STEPS, f"{seems} Hermitian", patient=True)
        # A user's function may be an inner solve, which changes from step to step.
        gmres = _FLEXIBLE_GMRES if callable(M) else GMRES
        yield Candidate(gmres, M, _SOME_STEPS, "it needs no symmetry, and its residual never rises")
        if is_fixed:
            yield Candidate(BiCGStab, M, _MANY_STEPS, "it loses nothing by restarts", patient=True)
        yield Candidate(_LONG_GMRES, M, _SOME_STEPS, "it restarts less often", patient=True)

    def _preconditioners(self, csr: Csr, any_kind: bool) -> Iterator[Candidate]:
        """Without `any_kind`, only Hermitian ones."""
        traits = self._traits
        cheap: Iterable[Candidate] = ()
        if self._may_be_definite:
            cheap = self._for_definite(csr)
        elif not traits.hermitian:
            cheap = self._for_general(csr)
        last = None
        for last in cheap:
            yield last
            if traits.hermitian and not self._may_be_definite:
                break
        if traits.hermitian and not self._may_be_definite and csr.n > cost.SMALL_ROWS:
            yield self._minres
        if any_kind:
            yield from self._with_fill(csr)

        if last and (self._may_be_definite or not traits.hermitian):
            yield replace(last, steps=_MANY_STEPS, why="nothing stronger is left", patient=True)
        if traits.hermitian:
            yield replace(self._minres, steps=_MANY_STEPS, patient=True)
        else:
            M = None if traits.diagonal == "with zeros" else Jacobi()
            why = "it needs no factors"
            yield Candidate(BiCGStab, M, _MANY_STEPS, why, patient=True)
            yield Candidate(_LONG_GMRES, M, _SOME_STEPS, why, patient=True)

    def _for_definite(self, csr: Csr) -> Iterator[Candidate]:
        sign = self._traits.diagonal
        yield from self._pointwise_and_multigrid(csr, CG, f"A is Hermitian with a {sign} diagonal")
        factors = IC0() if sign == "positive" else ILU0()
        yield Candidate(CG, factors, _SOME_STEPS, "incomplete factors do not depend on smoothness")

    def _for_general(self, csr: Csr) -> Iterator[Candidate]:
        traits = self._traits
        if traits.diagonal == "with zeros":
            if csr.n > cost.SMALL_ROWS and csr.nnz <= cost.MOST_HOST_ENTRIES:
                why = "A is not Hermitian, and has zeros on its diagonal"
                yield Candidate(BiCGStab, ILU0(matching=True), _SOME_STEPS, why)
            return
        why = "A is not Hermitian"
        block = detect_block_size(self._backend, csr, _LARGEST_BLOCK)
        factors = BlockILU0(block) if block > 1 else ILU0()
        in_natural_order = csr.n < self._backend.multicolor_from_rows
        if in_natural_order and self._suits_multigrid(csr) and traits.across < _FACTORS_TO_POINTS:
            yield Candidate(
                BiCGStab, factors, _SOME_STEPS, f"{why}, and its factors follow the flow"
            )
        if traits.dominant:
            yield from self._pointwise_and_multigrid(csr, BiCGStab, f"{why}, diagonally dominant")
        elif self._suits_multigrid(csr):
            yield Candidate(
                BiCGStab, _multigrid(csr), _FEW_STEPS // 2, f"{why}, large and elliptic"
            )
        yield Candidate(BiCGStab, factors, _SOME_STEPS, f"{why}, and its diagonal is full")

    def _pointwise_and_multigrid(self, csr: Csr, method: Krylov, why: str) -> Iterator[Candidate]:
        traits, amg = self._traits, _multigrid(csr)
        if csr.n < self._backend.amg_from_rows:
            yield Candidate(method, Jacobi(), _MANY_STEPS, f"{why}, and small for this device")
        elif self._suits_multigrid(csr):
            yield Candidate(method, amg, _FEW_STEPS, f"{why}, large and elliptic")
        else:
            yield Candidate(method, Jacobi(), _SOME_STEPS, f"{why}, and seems to need few steps")
        if traits.one_signed and csr.n > cost.SMALL_ROWS:
            yield Candidate(method, amg, _FEW_STEPS, "multigrid may remove the smooth error")

    def _suits_multigrid(self, csr: Csr) -> bool:
        traits = self._traits
        is_large = csr.n >= self._backend.amg_from_rows and traits.across >= _MULTIGRID_FROM_POINTS
        return is_large and traits.elliptic and traits.one_signed

    def _with_fill(self, csr: Csr) -> Iterator[Candidate]:
        try:
            with self._backend.active():
                affordable = cost.affordable_factors(self._backend, csr)
        except ZeroPivotError as error:
            self._notes.append(f"left out {error}")
            return
        if not affordable.incomplete:
            self._notes.append("left out ILUT: it would take too long on a matrix like this")
            return
        why = "A has zeros on its diagonal, and " * (self._traits.diagonal == "with zeros")
        yield Candidate(GMRES, ILUT(), _FEW_STEPS, f"{why}fill and pivoting suit any matrix")
        if affordable.complete:
            yield Candidate(GMRES, LU(), _FEW_STEPS, "complete factors need only a step or two")
        else:
            self._notes.append("left out complete factors: they would take too long")

    @property
    def _minres(self) -> Candidate:
        M = Jacobi(absolute=not self._traits.one_signed)
        return Candidate(MINRES, M, _SOME_STEPS, "A is Hermitian, and may be indefinite")


def _spoils_symmetry(M: Any) -> bool:
    options = M if isinstance(M, Preconditioner) else getattr(M, "_options", None)
    if isinstance(options, FieldSplit):
        return options.form == "triangular"
    return isinstance(options, ILUT | CPR | ShiftedLaplacian) or getattr(options, "matching", False)


def _multigrid(csr: Csr) -> AMG:
    return AMG(block_size=csr.block_hint if (csr.block_hint or 0) <= _LARGEST_BLOCK else None)
