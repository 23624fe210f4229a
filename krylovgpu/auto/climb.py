"""Going up the ladder. Limits are in steps and sizes, never in seconds, so that results repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from krylovgpu.auto.account import FINAL, Account
from krylovgpu.auto.fixed import Fixed, class_of
from krylovgpu.auto.ladder import Ladder, Rung
from krylovgpu.auto.survey import product
from krylovgpu.backends.arrays import Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import DeviceError, KrylovError, ZeroPivotError
from krylovgpu.inputs.vectors import Vectors, power_of_two_near
from krylovgpu.result import Result, Status
from krylovgpu.solvers import Solver
from krylovgpu.solvers.limits import Limits
from krylovgpu.solvers.observer import Callback, Step

_UNSHARED_STEPS = 50  # a round leaves part of maxiter to the rungs above, unless so few remain
_ROUNDING = 4  # in units of eps·|A||x|
_MOST_ROUNDED_RESIDUAL = 1e-2  # above it, x has more likely blown up than run out of digits


@dataclass
class Climb:
    backend: Backend
    csr: Csr | None
    rhs: Vectors
    account: Account
    set_up: Callable[[Rung], Solver]
    limits: Limits
    dtype: DType  # of the solve
    maxiter_is_given: bool
    callback: Callback | None
    progress: bool
    notes: list[str]

    def run(self, ladder: Ladder, fixed: Fixed) -> Result:
        """A rung that cannot be set up is passed over, unless the user chose its preconditioner."""
        solver, key, errors = None, None, list[KrylovError]()
        for number, rung in enumerate(ladder.rungs(fixed), 1):
            try:
                if solver is None or rung.key != key:
                    solver = None  # one set-up in memory at a time
                    solver, key = self.set_up(rung), rung.key
            except (ZeroPivotError, DeviceError) as error:
                if fixed.has_preconditioner:
                    raise
                errors.append(error.with_traceback(None))
                self.notes.append(f"rung {number}, {_name(rung)}, could not be set up: {error}")
                ladder.record(rung, None)
                continue
            before = self.account.iterations
            result = self._take_rounds(solver, rung)
            ladder.record(rung, result.status)
            outcome = f"{result.status} after {self.account.iterations - before} steps"
            self.notes.append(
                f"rung {number}, {result.method}, as {rung.why}: {outcome}"
                + ("" if result.converged else f", at {result.residual:.1e}")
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

    def _take_rounds(self, solver: Solver, rung: Rung) -> Result:
        """Each round is twice as long as the one before, and must be earned by it."""
        steps = rung.steps
        while True:
            remaining = self._remaining
            share = max(remaining // (2 if rung.patient else 3), _UNSHARED_STEPS)
            takes_all = rung.patient and self.maxiter_is_given
            steps = remaining if takes_all else min(steps, share, remaining)
            result = solver._solve(
                self.rhs.original,
                self.account.x,
                maxiter=steps,
                callback=self._renumbered_callback(),
                progress=self.progress,
            )
            is_alone = not self.account.columns and result.iterations == remaining
            self.account.add(result, is_alone or result.status is Status.STOPPED)
            if result.status is not Status.MAX_ITERATIONS or not self._remaining:
                return result
            gain = result.residual / result.history[0]
            is_promising = gain < 1 and result.residual * gain**2 <= self._target
            if not (gain <= 0.5 if rung.patient else is_promising):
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
        """Why to go no higher, if there is a reason."""
        unsolved = [column for column in result.columns if column.status not in FINAL]
        if not unsolved:
            return result.status
        if any(column.status is Status.STOPPED for column in result.columns):
            return Status.STOPPED
        if not self._remaining:
            return Status.MAX_ITERATIONS
        if all(map(_may_be_rounding, unsolved)) and self._is_at_rounding_level(result):
            self.notes.append("went no higher: the residual is at the level of rounding in A x")
            return Status.STAGNATED
        return None

    def _is_at_rounding_level(self, result: Result) -> bool:
        if self.csr is None:
            return False
        backend, x = self.backend, Vectors.checked("x", result.x, self.csr.n)
        noise, norm = _ROUNDING * float(np.finfo(x.dtype).eps), backend.xp.linalg.norm
        with backend.active(), np.errstate(all="ignore"):
            sizes = self.csr.with_values(abs(self.csr.values).astype(np.float64, copy=False))
            xs, bs = (abs(v.columns(backend, widened(v.dtype))) for v in (x, self.rhs))
            return all(
                column.residual * float(norm(b / b.max()))
                <= noise * float(norm(product(backend, sizes, x / b.max())))
                for column, x, b in zip(result.columns, xs, bs, strict=True)
                if column.status not in FINAL
            )


def _may_be_rounding(column: Result) -> bool:
    return column.status is Status.STAGNATED and column.residual <= _MOST_ROUNDED_RESIDUAL


def _name(rung: Rung) -> str:
    M = rung.preconditioner
    return class_of(rung.method).__name__ + ("" if M is None else f" + {M!r}")
