"""The outer loop, the same for every method: runs of steps, each judged by the true residual.

A run solves ``A d = r`` for the true residual `r`, scaled by a power of two to a norm near 1.
This gives GMRES its restarts and BiCGStab a way out of breakdowns, repairs a recurrence that has
drifted from the truth, and keeps sums in range whatever the size of `b`.
"""

import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Goal, Outcome, Steps
from krylovgpu.errors import InputError
from krylovgpu.inputs.vectors import power_of_two_near
from krylovgpu.result import Status
from krylovgpu.solvers.engine import Run, Runs
from krylovgpu.solvers.limits import Limits
from krylovgpu.solvers.observer import Observer
from krylovgpu.solvers.setup import Setup

_FATAL = {
    Outcome.DIVERGED: Status.DIVERGED,
    Outcome.INDEFINITE: Status.INDEFINITE,
    Outcome.NON_FINITE: Status.NON_FINITE,
}
# A run is fruitless unless it cuts the best residual by this factor.
_GAIN_AFTER_MISSED_TARGET = 0.9
_GAIN_OTHERWISE = 1 - 1e-5
_MOST_FRUITLESS_RUNS = 3  # in a row


class Refinement:
    """One right-hand side. `b` and the iterates have the widened type.

    When `runs` has ended, `status`, `x` and `residual` are the answer. `history` and `residual` are
    relative; `coefficients` holds those of each run. Other norms leave out the null space.
    """

    def __init__(self, setup: Setup, b: Array, limits: Limits, observer: Observer) -> None:
        self._setup, self._b, self._observer = setup, b, observer
        self._b_norm = setup.norm(b)
        if self._b_norm == math.inf:
            raise InputError("the norm of b is too large for double precision; scale the system")
        self._tolerance = limits.tolerance(self._b_norm, setup.dtype)
        self._maxiter = limits.maxiter
        self.x = setup.backend.xp.zeros_like(b)
        self.status, self.residual, self.history = Status.CONVERGED, 0.0, [0.0]
        self.coefficients: list[list[Any]] = []
        self._recoveries, self._null_part = 0, 0.0

    def runs(self, x0: Array | None) -> Runs:
        if self._b_norm == 0:
            return
        if x0 is not None:
            self.x[...] = x0
            self._setup.orthogonal_part(self.x)
        norm, self._null_part = self._setup.true_residual(self._b, None if x0 is None else self.x)
        self.history = [self._relative(norm)]
        self._observer.begin(self.history[0], self._tolerance / self._b_norm)
        self.status, self.x, norm = yield from self._iterate(self.x, norm)
        if self._null_part:  # it was measured on the last iterate, which may not be the best
            norm, self._null_part = self._setup.true_residual(self._b, self.x)
            if (
                self.status is Status.CONVERGED
                and math.hypot(norm, self._null_part) > self._tolerance
            ):
                self.status = Status.INCONSISTENT
        self.residual = self._relative(norm)

    def notes(self) -> tuple[str, ...]:
        count = self._recoveries
        times = "once" if count == 1 else f"{count} times"
        notes: tuple[str, ...] = (f"started afresh after a breakdown, {times}",) if count else ()
        if self.status is Status.INCONSISTENT or self._null_part > self._tolerance:
            share = self._null_part / self._b_norm
            notes += (f"b is inconsistent: {share:.2e} of its norm lies in the null space",)
        return notes

    def _relative(self, norm: float) -> float:
        return math.hypot(norm, self._null_part) / self._b_norm

    def _reachable_tolerance(self) -> float:
        """What the part in the null space leaves of the tolerance, if that is worth trying for."""
        share = self._null_part / self._tolerance if self._tolerance else 0.0
        return self._tolerance * (math.sqrt(1 - share**2) if share < 0.9999 else 1)

    def _iterate(self, x: Array, norm: float) -> Generator[Run, None, tuple[Status, Array, float]]:
        setup = self._setup
        best, best_norm, trial = x, norm, setup.backend.xp.empty_like(x)
        first_norm, outcome, missed_target = norm, Outcome.RUNNING, False
        fruitless: list[Outcome] = []
        while True:
            tolerance = self._reachable_tolerance()
            if not math.isfinite(norm):
                return Status.NON_FINITE, best, best_norm
            if norm <= tolerance:
                return Status.CONVERGED, x, norm
            if self._observer.stopped:
                return Status.STOPPED, x, norm
            if outcome in _FATAL:
                return _FATAL[outcome], best, best_norm
            if len(self.history) > self._maxiter:
                if Outcome.BREAKDOWN in fruitless and norm > first_norm:  # it never recovered
                    return Status.BREAKDOWN, best, best_norm
                return Status.MAX_ITERATIONS, x, norm
            breakdowns = fruitless.count(Outcome.BREAKDOWN)
            if len(fruitless) - breakdowns >= _MOST_FRUITLESS_RUNS:
                return Status.STAGNATED, best, best_norm
            if breakdowns >= setup.engine.iteration.most_fruitless_breakdowns:
                return Status.BREAKDOWN, best, best_norm

            self._recoveries += outcome is Outcome.BREAKDOWN
            missed_target |= outcome is Outcome.TARGET
            # After a miss, aim past the tolerance, but look again soon: it may be out of reach.
            target = max(0.7 * tolerance, norm / 100) if missed_target else tolerance
            unit = power_of_two_near(norm)
            yield (run := self._new_run(x, norm, unit, target))
            outcome = run.outcome
            if run.steps == 0:  # the same start would fail in the same way
                return _FATAL.get(outcome, Status.BREAKDOWN), best, best_norm
            x = self._advance(x, unit, run.correction, trial)
            norm, self._null_part = setup.true_residual(self._b, x)
            if math.isfinite(norm):
                self.history[-1] = self._relative(norm)
            gain = _GAIN_AFTER_MISSED_TARGET if outcome is Outcome.TARGET else _GAIN_OTHERWISE
            fruitless = [] if norm < gain * best_norm else [*fruitless, outcome]
            if norm < best_norm:
                best, best_norm, trial = trial, norm, best

    def _new_run(self, x: Array, norm: float, unit: float, target: float) -> Run:
        """From `x`, whose residual has just been formed."""
        setup, observer = self._setup, self._observer
        # One run can neither gain nor lose more digits than the value type has.
        eps, remaining = float(np.finfo(setup.dtype).eps), self._maxiter + 1 - len(self.history)
        goal = Goal(
            target=max(target / unit, eps * (norm / unit)),
            ceiling=norm / unit / eps,
            limit=min(remaining, setup.engine.iteration.most_steps or 2**62),
        )
        relative, floor = unit / self._b_norm, self._null_part / self._b_norm
        coefficients: list[Any] = []
        self.coefficients.append(coefficients)

        def watch(steps: Steps, correction: Callable[[], Array]) -> bool:
            self.history += [math.hypot(size * relative, floor) for size in steps.norms]
            if len(steps.coefficients):
                coefficients.append(steps.coefficients)
            observer.report(self.history, lambda: self._advance(x, unit, correction()))
            return observer.stopped

        def load(r: Array) -> None:
            setup.backend.xp.multiply(setup.residual, 1 / unit, out=r)

        return Run(load, norm / unit, goal, watch, observer.watches_every_step)

    def _advance(self, x: Array, unit: float, correction: Array, out: Array = None) -> Array:
        setup = self._setup
        out = setup.backend.xp.empty_like(x) if out is None else out
        setup.vectors.accumulate(x, unit, correction, out)
        setup.orthogonal_part(out)
        return out
