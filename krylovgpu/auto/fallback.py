"""Trying the candidates in turn. Limits are in steps, never in seconds, so that results repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from krylovgpu.auto.account import FINAL, Account, first_and_last
from krylovgpu.auto.candidates import Candidate, FallbackSequence
from krylovgpu.auto.fixed import Fixed
from krylovgpu.backends.arrays import DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import DeviceError, KrylovError, ZeroPivotError
from krylovgpu.inputs.vectors import Vectors, power_of_two_near
from krylovgpu.result import Result, Status
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.limits import Limits
from krylovgpu.solvers.driver.observer import Callback, Step

_UNSHARED_STEPS = 50  # a round leaves part of maxiter to later candidates, unless so few remain


@dataclass
class Attempts:
    backend: Backend
    rhs: Vectors
    account: Account
    set_up: Callable[[Candidate], Solver]
    limits: Limits
    dtype: DType  # of the solve
    maxiter_is_given: bool
    callback: Callback | None
    progress: bool
    notes: list[str]

    def run(self, sequence: FallbackSequence, fixed: Fixed) -> Result:
        """One that cannot be set up is passed over, unless the user chose its preconditioner."""
        solver, key, errors = None, None, list[KrylovError]()
        for number, candidate in enumerate(sequence.candidates(fixed), 1):
            try:
                if solver is None or candidate.key != key:
                    solver = None  # one set-up in memory at a time
                    solver, key = self.set_up(candidate), candidate.key
            except (ZeroPivotError, DeviceError) as error:
                if fixed.has_preconditioner:
                    raise
                errors.append(error.with_traceback(None))
                self.notes.append(
                    f"candidate {number}, {_name(candidate)}, could not be set up: {error}"
                )
                sequence.record(candidate, None)
                continue
            before = self.account.iterations
            result = self._take_rounds(solver, candidate)
            sequence.record(candidate, result.status)
            outcome = f"{result.status} after {self.account.iterations - before} steps"
            self.notes.append(
                f"candidate {number}, {result.method}, as {candidate.why}: {outcome}"
                + ("" if result.converged else f", at {first_and_last(result.columns)[1]:.1e}")
            )
            if ending := self._ending(result):
                return self.account.result(self.notes, ending)
        if not self.account.columns:
            raise errors[0]
        if any(column.status is Status.MAX_ITERATIONS for column in self.account.columns):
            self.notes.append("gave up for lack of progress; pass maxiter to go on regardless")
        return self.account.result(self.notes, None)

    @property
    def _remaining(self) -> int:
        return self.limits.maxiter - self.account.iterations

    @cached_property
    def _target(self) -> float:
        """The relative residual that is wanted, of the largest column."""
        backend, size = self.backend, 1.0
        if self.limits.atol:
            with backend.active():
                columns = abs(self.rhs.columns(backend, widened(self.dtype)))
                unit = power_of_two_near(float(columns.max()))
                size = unit * float(backend.xp.linalg.norm(columns / unit, axis=1).max())
        return max(self.limits.tolerance(size, self.dtype) / size, float(np.finfo(self.dtype).eps))

    def _take_rounds(self, solver: Solver, candidate: Candidate) -> Result:
        """Each round is twice as long as the one before, and must be earned by it."""
        steps = candidate.steps
        while True:
            remaining = self._remaining
            share = max(remaining // (2 if candidate.patient else 3), _UNSHARED_STEPS)
            takes_all = candidate.patient and self.maxiter_is_given
            steps = remaining if takes_all else min(steps, share, remaining)
            result = solver._solve(
                self.rhs,
                self.account.x,
                maxiter=steps,
                callback=self._renumbered_callback(),
                progress=self.progress,
                never_worse=bool(self.account.columns) or steps < remaining,
                tripped=self.account.tripped,
            )
            self.account.add(result)
            if result.status is not Status.MAX_ITERATIONS or not self._remaining:
                return result
            first, last = first_and_last(result.columns)
            gain = last / first if first else 0.0
            is_promising = gain < 1 and last * gain**2 <= self._target
            if not (gain <= 0.5 if candidate.patient else is_promising):
                return result
            steps *= 2

    def _renumbered_callback(self) -> Callback | None:
        callback, done = self.callback, self.account.iterations
        if callback is None or not done:
            return callback

        def renumbered(step: Step) -> Any:
            step.iteration += done
            return callback(step)

        return renumbered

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


def _name(candidate: Candidate) -> str:
    M = candidate.preconditioner
    return candidate.method.solver.__name__ + ("" if M is None else f" + {M!r}")
