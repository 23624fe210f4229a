"""One solve: the candidate in use, and others while one of them should be faster."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from krylovgpu.auto.account import FINAL, Account, first_and_last
from krylovgpu.auto.candidates import USUAL_DIGITS, Candidate, Work
from krylovgpu.auto.chooser import Chooser
from krylovgpu.auto.judge import Judge, Verdict
from krylovgpu.auto.rules import GMRES, hints_that_would_help
from krylovgpu.auto.standing import Standing
from krylovgpu.errors import DeviceError, InputError, KrylovError, ZeroPivotError
from krylovgpu.preconditioners import AMS, CPR, IC0, FieldSplit, Jacobi
from krylovgpu.result import Result, Status
from krylovgpu.solvers import CG
from krylovgpu.solvers.driver.limits import Limits
from krylovgpu.solvers.driver.observer import Callback, Step
from krylovgpu.solvers.driver.request import Request

_MANY_STEPS, _LAST_PATIENCE = 50, 1000
_GUESSES = (FieldSplit, CPR)  # whose set-up may find that A is not of their kind


@dataclass
class Attempts:
    chooser: Chooser
    request: Request
    account: Account
    maxiter_is_given: bool
    progress: bool
    notes: list[str] = field(default_factory=list)
    _errors: list[KrylovError] = field(default_factory=list)
    _turns: int = 0
    _gains: dict[Candidate, float] = field(default_factory=dict)  # of those that stalled

    def run(self) -> Result:
        """Those that have failed stay out, unless all do."""
        candidates, candidate = self.chooser.candidates, self._first()
        while candidate:
            ending, candidate = self._take_turn(candidate)
            if ending:
                return self._result(ending)
            candidate = candidate or candidates.next(self._work)
        self.notes += candidates.left_out()
        ending = None
        if self._gains:
            # Short of the default maxiter, whose status would suggest that more steps could help.
            patience = min(_LAST_PATIENCE, self._remaining / 2)
            patience = math.inf if self.maxiter_is_given else patience
            ending, _ = self._take_turn(min(self._gains, key=self._gains.__getitem__), patience)
        if not ending:  # the fault may be in this b, so the next one starts afresh
            self.chooser.release()
            candidates.reopen()
        if not self.account.columns:
            raise self._errors[0]
        if not ending and any(c.status is Status.MAX_ITERATIONS for c in self.account.columns):
            self.notes.append("gave up for lack of progress; pass maxiter to go on regardless")
        return self._result(ending)

    def _first(self) -> Candidate | None:
        chooser, standing = self.chooser, self.chooser.standing
        if chooser.has_lost_set_up:
            self.notes.append("set up anew, since an update changed A too much")
            chooser.has_lost_set_up = False
        if standing and not standing.candidate.is_out:
            if (better := standing.better(chooser.candidates)) is None:
                return standing.candidate
            cause = "updates had left it stale" if better is standing.candidate else "another pays"
            self.notes.append(f"set up anew after {standing.work.solves} solves, as {cause}")
            chooser.release()
            return better
        first = chooser.candidates.next(self._work)
        if first and chooser.null:
            chooser.null.search_if_likely(2 * first.least_cost.setup)
        if chooser.traits and not (first and first.rule.kind is AMS):
            chooser.traits.hints.check_mesh(chooser.backend, chooser.traits.csr)
        return first

    @property
    def _limits(self) -> Limits:
        return self.request.limits

    @property
    def _remaining(self) -> int:
        return self._limits.maxiter - self.account.iterations

    @property
    def _work(self) -> Work:
        """`atol` is left out of this estimate, which only orders the candidates."""
        rtol = self._limits.rtol
        tolerance = Limits(0, rtol or None).tolerance(1.0, self.request.dtype)
        left = max((column.residual for column in self.account.columns), default=1.0)
        digits = min(math.log10(max(left / tolerance, 10)), 2 * USUAL_DIGITS)
        return Work(digits * self.request.rhs.count, self.request.rhs.count)

    def _take_turn(
        self, candidate: Candidate, patience: float | None = None
    ) -> tuple[Status | None, Candidate | None]:
        """The status if the solve is over, and the next candidate if that is settled."""
        chooser, self._turns = self.chooser, self._turns + 1
        if (standing := self._set_up(candidate)) is None:
            return None, candidate if self._finds_null_space(math.inf) else None
        is_last_resort = candidate.rule.steps is None and candidate.rule.method is not GMRES
        if chooser.fixed.is_whole or (is_last_resort and self.maxiter_is_given):
            patience = math.inf
        judge = Judge(
            candidate,
            chooser.candidates,
            self._remaining,
            standing.may_be_stale,
            self._finds_null_space,
            patience,
        )
        result = self._solve(standing, judge)
        verdict = judge.verdict if result.status is Status.MAX_ITERATIONS else None
        self._note(candidate, result, verdict)
        if ending := self._ending(result):
            if ending is Status.CONVERGED:
                standing.record(result, chooser.candidates)
            return ending, None
        is_stale = verdict is Verdict.STALE or (
            standing.may_be_stale and verdict is not Verdict.SLOWER
        )
        has_failed = verdict not in (Verdict.SLOWER, Verdict.STALE)
        if (
            is_stale
            or verdict is Verdict.SINGULAR
            or (has_failed and self._finds_null_space(math.inf))
        ):
            chooser.release()
            return None, candidate
        self._drop(candidate, result, verdict, judge.pace)
        return None, judge.successor

    def _drop(
        self, candidate: Candidate, result: Result, verdict: Verdict | None, pace: float
    ) -> None:
        candidates = self.chooser.candidates
        if verdict is Verdict.SLOWER:
            candidates.learn(candidate, max(pace, 2 * (candidate.pace or 0)))
            return
        candidate.is_out = True
        if verdict is Verdict.STALLED:
            first, last = first_and_last(result.columns)
            # CG's error falls, even if its residual does not.
            is_sure = candidate.method.solver is CG
            self._gains[candidate] = 0.0 if is_sure else last / (first or 1.0)
        if result.status is Status.INDEFINITE and candidate.rule.kind in (Jacobi, IC0):
            candidates.learn_indefinite()  # these are definite, so A is not

    def _set_up(self, candidate: Candidate) -> Standing | None:
        """One that cannot be set up is passed over, unless the fault is in what the user gave."""
        chooser, rule = self.chooser, candidate.rule
        if chooser.standing and chooser.standing.candidate is candidate:
            return chooser.standing
        has_labels = chooser.traits and chooser.traits.hints.fields is not None
        is_users = rule.takes_hint or (rule.kind is FieldSplit and has_labels)
        try:
            return chooser.set_up(candidate)
        except (ZeroPivotError, DeviceError, InputError) as error:
            is_input = isinstance(error, InputError) and (is_users or rule.kind not in _GUESSES)
            if is_input or chooser.fixed.has_preconditioner:
                raise
            self._errors.append(error.with_traceback(None))
            self.notes.append(
                f"candidate {self._turns}, {candidate.name}, could not be set up: {error}"
            )
            candidate.is_out = True
            return None

    def _finds_null_space(self, seconds: float) -> bool:
        null = self.chooser.null
        if not (null and null.grows(seconds)):
            return False
        self.chooser.candidates.reopen()
        return True

    def _solve(self, standing: Standing, judge: Judge) -> Result:
        account, limits = self.account, self._limits
        result = standing.solver._solve(
            self.request.rhs,
            account.x,
            self._renumbered_callback(),
            self.progress,
            self.request.transpose,
            rtol=limits.rtol,
            atol=limits.atol,
            norm=limits.norm,
            maxiter=self._remaining,
            never_worse=bool(account.columns),
            tripped=account.tripped,
            judge=judge,
        )
        choice = self.chooser.choice(standing.candidate)
        columns = tuple(replace(column, _choose=choice) for column in result._columns)
        account.add(replace(result, _choose=choice, _columns=columns))
        return result

    def _renumbered_callback(self) -> Callback | None:
        callback, done = self.request.callback, self.account.iterations
        if callback is None or not done:
            return callback

        def renumbered(step: Step) -> Any:
            step.iteration += done
            return callback(step)

        return renumbered

    def _note(self, candidate: Candidate, result: Result, verdict: Verdict | None) -> None:
        outcome = f"{'dropped' if verdict else result.status} after {result.iterations} steps"
        if not result.converged:
            outcome += f", at {first_and_last(result.columns)[1]:.1e}"
        self.notes.append(
            f"candidate {self._turns}, {result.method}, as {candidate.rule.why}: {outcome}"
            + (f", since {verdict.value}" if verdict else "")
        )

    def _ending(self, result: Result) -> Status | None:
        """Why to try no more, if there is a reason."""
        unsolved = [column for column in result.columns if column.status not in FINAL]
        if not unsolved:
            return result.status
        if any(column.status is Status.STOPPED for column in result.columns):
            return Status.STOPPED
        if not self._remaining:
            return Status.MAX_ITERATIONS
        if all(column._diagnosis.is_rounding for column in unsolved):
            self.notes.append("tried no more: the residual is at the level of rounding in A x")
            return Status.STAGNATED
        return None

    def _result(self, ending: Status | None) -> Result:
        chooser = self.chooser
        notes = [*chooser.notes, *(chooser.null.notes if chooser.null else ()), *self.notes]
        is_slow = self.account.iterations > _MANY_STEPS or self._turns > 1
        if chooser.traits and not chooser.fixed.is_whole and (is_slow or chooser.traits.solid):
            notes += hints_that_would_help(chooser.traits)
        return self.account.result(notes, ending)
