"""All that `Auto` knows of one matrix, and the one set-up that it holds."""

from dataclasses import replace
from typing import Any

from krylovgpu.auto.candidates import Candidate, Candidates
from krylovgpu.auto.choice import Choice
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.hints import Hints
from krylovgpu.auto.singular import NullSpace
from krylovgpu.auto.standing import Standing
from krylovgpu.auto.traits import Traits, seems_hermitian
from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError, ZeroPivotError
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.matrices import CheckedMatrix
from krylovgpu.inputs.properties import require_hermitian


class Chooser:
    """Use it inside `backend.active()`. `settings` are the user's keywords for any solver.

    `dtype` is that of the solves, and `home` the device on which the user keeps A.
    """

    standing: Standing | None = None
    has_lost_set_up = False  # in an update, and no solve has said so yet

    def __init__(
        self,
        backend: Backend,
        A: Csr | UserFunction,
        home: str,
        dtype: DType,
        hints: Hints,
        fixed: Fixed,
        settings: dict[str, Any],
    ) -> None:
        self.backend, self.fixed, self._settings, self._home = backend, fixed, settings, home
        self.A, self.traits, self.null, self.notes = A, None, None, list[str]()
        self.dtype = dtype
        self._solutions: list[Array] = []  # for the next set-up's warm start
        if isinstance(A, Csr):
            self.traits = traits = Traits(backend, A, dtype, hints)
            if fixed.needs_hermitian and settings.get("check", True):
                require_hermitian(backend, "A", traits.csr, fixed.needs_hermitian)
            hermitian = traits.hermitian = traits.hermitian or bool(fixed.needs_hermitian)
            self.A = traits.csr
            self._read_hints(traits)
            if "nullspace" not in settings and not fixed.is_whole:
                self.null = NullSpace(traits)
        else:
            self.notes += [f"a LinearOperator has no use for {name}" for name in hints.given]
            hermitian = bool(fixed.method) or seems_hermitian(backend, A, dtype)
        self.candidates = Candidates(self.traits, hermitian, self.fixed)

    def _read_hints(self, traits: Traits) -> None:
        hints, fixed = traits.hints, self.fixed
        if fixed.has_preconditioner:
            M, self.notes = hints.applied_to(self.backend, traits.csr, fixed.preconditioner)
            self.fixed = replace(fixed, preconditioner=M)
        elif hints.coordinates is not None and hints.gradient is None:
            unused = "did not use coordinates: A does not have an unknown for each node and axis"
            self.notes += [] if traits.has_axes else [unused]
        if traits.triangle and not fixed.is_whole:
            self.notes.append(
                f"A is {traits.triangle} triangular, and was solved as given. If it is half of a "
                "symmetric matrix, pass A + A.conj().T - diags(A.diagonal()); if not, "
                "kg.TriangularPlan is faster"
            )

    def set_up(self, candidate: Candidate) -> Standing:
        self.release()  # one set-up in memory at a time
        settings = self._settings | {"device": self.backend.name}
        if self.null and self.null.vectors is not None:
            settings["nullspace"] = self.null.vectors
            # An update is tested for the constants by its traits, and for others by the solver.
            is_tested = self.null.option == "constant" and self.traits and self.traits.hermitian
            settings["check"] = settings.get("check", True) and not is_tested
        with ranks_of(self.A).agreeing():
            solver = candidate.method.build(
                self._given(), preconditioner=candidate.preconditioner, **settings
            )
        solver._remember(self._solutions)
        self.standing, self._solutions = Standing(candidate, solver), []
        return self.standing

    def release(self) -> None:
        standing, self.standing = self.standing, None
        if standing:
            self._solutions = standing.solver._recent_solutions()

    def choice(self, candidate: Candidate) -> Choice:
        guessed = {"nullspace": self.null.option} if self.null and self.null.option else {}
        return Choice(candidate.method, candidate.preconditioner, self._settings | guessed)

    def take_over(self, old: "Chooser") -> None:
        """From the chooser for the matrix before: its set-up and its experience, if they serve."""
        standing, old.standing, self._solutions = old.standing, None, old._solutions
        if standing is None:
            self.has_lost_set_up = old.has_lost_set_up
            return
        if not (self.traits and old.traits) or self.traits.kind == old.traits.kind:
            try:
                standing.solver.update(self._given())
            except (InputError, ZeroPivotError):  # such as a new pattern; a set-up will tell more
                pass
            else:
                standing.count_update()
                if self.null and old.null:
                    self.null.take_over(old.null)
                standing.candidate = self.candidates.take_over(old.candidates, standing.candidate)
                self.standing = standing
                return
        self._solutions = standing.solver._recent_solutions()
        self.has_lost_set_up = True

    def _given(self) -> CheckedMatrix | UserFunction:
        if not isinstance(self.A, Csr):
            return self.A
        # The candidates name their block size; the user's preconditioner may want BSR's.
        hint = self.A.block_hint if self.fixed.has_preconditioner else None
        return CheckedMatrix(replace(self.A, block_hint=hint), self._home)
