"""The outer loop, the same for every method: runs of steps, each judged by the true residual.

A run solves ``A d = r`` for the true residual `r`, scaled by a power of two to a norm near 1.
This gives GMRES its restarts and BiCGStab a way out of breakdowns, repairs a recurrence that has
drifted from the truth, and keeps sums in range whatever the size of `b`.
"""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Goal, Outcome, Steps
from krylovgpu.inputs.vectors import power_of_two_near
from krylovgpu.result import Diagnosis, Status
from krylovgpu.solvers.driver.criteria import Scaled, Start, Unscaled
from krylovgpu.solvers.driver.engine import Run, Runs
from krylovgpu.solvers.driver.limits import GUARD, Limits
from krylovgpu.solvers.driver.observer import Observer
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.trial import Trial
from krylovgpu.solvers.driver.true_residual import MOST_ROUNDING, Reading

_FATAL = {
    Outcome.DIVERGED: Status.DIVERGED,
    Outcome.INDEFINITE: Status.INDEFINITE,
    Outcome.NON_FINITE: Status.NON_FINITE,
}
# A run is fruitless unless it cuts the best residual by this factor.
GAIN_AFTER_MISSED_TARGET = 0.9
GAIN_OTHERWISE = 1 - 1e-5
MOST_FRUITLESS_RUNS = 3  # in a row
_NEEDING_NO_DIAGNOSIS = (Status.CONVERGED, Status.STOPPED, Status.INCONSISTENT)

_HIDDEN_ROWS = (
    "a few large rows filled ‖b‖ and hid the residual of the rest, so the solve went on to reduce "
    "the scaled residual too"
)
_LOST_IN_ROUNDING = (
    "some rows are so large that their rounding errors may exceed the tolerance, so the solve "
    "reduced the scaled residual first"
)


class Refinement:
    """One right-hand side. `b` and the iterates have the widened type.

    When `runs` has ended, `status`, `x` and the residuals are the answer. `history` and the
    residuals are relative; `coefficients` holds those of each run.
    """

    def __init__(
        self, setup: Setup, b: Array, b_norm: float, limits: Limits, observer: Observer
    ) -> None:
        self._setup, self.b_norm, self._limits, self._observer = setup, b_norm, limits, observer
        self._tolerance = limits.tolerance(b_norm, setup.dtype)
        self._unscaled = Unscaled(setup, b, b_norm, self._tolerance)
        self.b, self.x = b, setup.backend.xp.zeros_like(b)
        self.status, self.residual, self.history = Status.CONVERGED, 0.0, [0.0]
        self.scaled_residual = None if setup.matrix.scales is None else 0.0
        self.coefficients: list[list[Any]] = []
        self.notes: list[str] = []
        self.diagnosis, self._recoveries = Diagnosis(), 0
        self._trial = Trial(None)

    def runs(self, x0: Array | None, is_given: bool, has_tripped: bool) -> Runs:
        """`x0` may be a warm start. With `has_tripped`, the guard did in the solve that gave it."""
        if self.b_norm == 0:
            return
        unscaled, residual = self._unscaled, self._setup.residual
        if x0 is None:
            reading = residual.read_zero(unscaled.b, self.b_norm)
        else:
            reading = unscaled.read(residual.advance(self.x, 1.0, x0, self.x))
        self.history = [self._relative(reading)]
        self._observer.begin(self.history[0], unscaled.tol)

        is_guarded = self._limits.norm == "guarded" and reading.scaled is not None
        trip = _HIDDEN_ROWS if is_guarded and has_tripped else ""
        if is_guarded and not unscaled.verdict(reading) and unscaled.is_lost_in_rounding():
            trip = _LOST_IN_ROUNDING
        if not trip and self._limits.norm != "scaled":
            reading = yield from self._iterate(unscaled, reading)
            if is_guarded and self.status is Status.CONVERGED and self._hides_rows(reading):
                trip = _HIDDEN_ROWS
        if trip or self._limits.norm == "scaled":
            scaled = Scaled(unscaled, both=is_guarded)
            reading = scaled.read(self.x)
            self.notes += filter(None, [trip])
            self.diagnosis = Diagnosis(first_scaled_residual=reading.scaled)
            reading = yield from self._iterate(scaled, reading)
        self._conclude(reading, is_x0=is_given and len(self.history) == 1)

    def _hides_rows(self, reading: Reading) -> bool:
        trips = partial(self._unscaled.trips_guard, reading.norm)
        if not trips(reading.scaled or 0.0):
            return False
        # It may be only the part in the null space that looks large.
        return not reading.null_part or trips(Scaled(self._unscaled, True).read(self.x).sizes[0])

    def _conclude(self, reading: Reading, is_x0: bool) -> None:
        self.residual, self.scaled_residual = self._relative(reading), reading.scaled
        if self.status is Status.CONVERGED and self._is_inconsistent(reading):
            self.status = Status.INCONSISTENT
        if reading.scaled is not None and self.status not in _NEEDING_NO_DIAGNOSIS:
            self.diagnosis = self.diagnosis._replace(
                has_uneven_rows=self._setup.has_uneven_rows(),
                is_rounding=self.status is Status.STAGNATED and self._is_rounding(reading),
                passes_if_scaled=reading.scaled <= self._unscaled.tol,
            )

        if count := self._recoveries:
            times = "once" if count == 1 else f"{count} times"
            self.notes.append(f"started afresh after a breakdown, {times}")
        if self.status is Status.INCONSISTENT or reading.null_part > self._tolerance:
            share = reading.null_part / self.b_norm
            self.notes.append(f"b is inconsistent: {share:.2e} of its norm lies in the null space")
        is_exact = 0 in (self.residual, self.scaled_residual)
        if is_x0 and self.status is Status.CONVERGED and not is_exact:
            self.notes.append(self._unchanged_start())

    def _is_inconsistent(self, reading: Reading) -> bool:
        """Whether the part in the null space, which the runs have left out, fails the test."""
        if not reading.null_part:
            return False
        norm, scaled = self._limits.norm, self.scaled_residual or 0.0
        if norm == "scaled":
            return scaled > self._unscaled.tol
        is_hidden = norm == "guarded" and scaled > GUARD * self._unscaled.tol
        return is_hidden or math.hypot(reading.norm, reading.null_part) > self._tolerance

    def _is_rounding(self, reading: Reading) -> bool:
        """Whether no method could do better, in the large rows or in the small ones."""
        setup = self._setup
        if (reading.scaled or 0) > min(GUARD * max(self._unscaled.tol, setup.eps), MOST_ROUNDING):
            return False
        return reading.norm <= 4 * setup.eps * setup.residual.magnitude_of_product(self.x)

    def _unchanged_start(self) -> str:
        """In a time loop that starts from the last state, the state would never change."""
        limit = "atol" if self._tolerance == self._limits.atol else "rtol"
        now = self.scaled_residual if self._limits.norm == "scaled" else self.residual
        below = (now or 0) * (self.b_norm if limit == "atol" else 1)
        return (
            f"x0 already met the tolerance and came back unchanged; to improve on it, tighten "
            f"{limit} to below {below:.1e}, or solve for the change from x0"
        )

    def _relative(self, reading: Reading) -> float:
        return math.hypot(reading.norm, reading.null_part) / self.b_norm

    def _iterate(self, criterion: Unscaled, reading: Reading) -> Generator[Run, None, Reading]:
        """From `x`, which has just been read. Sets `status` and `x`, and returns its reading."""
        setup, x, first = self._setup, self.x, reading
        self._trial = Trial(self._limits.judge)
        best, least, trial = x, reading, setup.backend.xp.empty_like(x)
        lows, outcome, misses, fruitless = reading.sizes, Outcome.RUNNING, 0, list[Outcome]()
        while not (ending := self._ending(criterion, first, reading, outcome, fruitless)):
            self._recoveries += outcome is Outcome.BREAKDOWN
            misses += outcome is Outcome.TARGET
            start = criterion.start(reading, misses)
            unit = power_of_two_near(start.size)
            yield (run := self._new_run(x, start, unit))
            outcome = run.outcome
            if run.steps == 0:  # the same start would fail in the same way
                ending = _FATAL.get(outcome, Status.BREAKDOWN), False
                break
            x = setup.residual.advance(x, unit, run.correction, trial)
            reading = criterion.read(x)
            if math.isfinite(reading.norm):
                self.history[-1] = self._relative(reading)
            gain = GAIN_AFTER_MISSED_TARGET if outcome is Outcome.TARGET else GAIN_OTHERWISE
            has_gained = any(
                size < gain * low for size, low in zip(reading.sizes, lows, strict=True)
            )
            fruitless = [] if has_gained else [*fruitless, outcome]
            lows = tuple(map(min, lows, reading.sizes))
            if reading.sizes < least.sizes and not self._has_blown_up(reading):
                best, least, trial = trial, reading, best
        self.status, takes_last = ending
        self.x = x if takes_last else best
        return reading if takes_last else least

    def _has_blown_up(self, reading: Reading) -> bool:
        """Along a null vector. A later candidate could make nothing of such an `x`."""
        is_double = self._setup.eps < 1e-10  # a right x in single precision can look the same
        return reading.is_noise and is_double and self._limits.judge is not None

    def _ending(
        self,
        criterion: Unscaled,
        first: Reading,
        last: Reading,
        outcome: Outcome,
        fruitless: list[Outcome],
    ) -> tuple[Status, bool] | None:
        """The status, and whether the last iterate is the answer, rather than the best."""
        if not math.isfinite(last.norm):
            return Status.NON_FINITE, False
        if verdict := criterion.verdict(last):
            return verdict, True
        if self._observer.stopped:
            return Status.STOPPED, True
        if outcome in _FATAL:
            return _FATAL[outcome], False
        if len(self.history) > self._limits.maxiter or not self._trial.leeway():
            if self._has_blown_up(last):
                return Status.MAX_ITERATIONS, False
            is_worse = last.sizes > first.sizes
            if is_worse and Outcome.BREAKDOWN in fruitless:  # it never recovered
                return Status.BREAKDOWN, False
            never_worse = self._limits.never_worse or len(self.history) <= self._limits.maxiter
            return Status.MAX_ITERATIONS, not (is_worse and never_worse)
        breakdowns = fruitless.count(Outcome.BREAKDOWN)
        if len(fruitless) - breakdowns >= MOST_FRUITLESS_RUNS:
            return Status.STAGNATED, False
        if breakdowns >= self._setup.method.most_fruitless_breakdowns:
            return Status.BREAKDOWN, False
        return None

    def _new_run(self, x: Array, start: Start, unit: float) -> Run:
        setup, observer, size = self._setup, self._observer, start.size / unit
        remaining = self._limits.maxiter + 1 - len(self.history)
        # One run can neither gain nor lose more digits than the value type has.
        goal = Goal(
            target=max(start.target / unit, setup.eps * size),
            ceiling=size / setup.eps,
            limit=min(remaining, setup.engine.iteration.most_steps or 2**62),
        )
        relative = unit / self.b_norm * (start.norm / start.size)
        self._trial.record([size], goal.target, is_start=True)
        floor, coefficients = start.rest / self.b_norm, list[Any]()
        if start.engine is None:  # another has another preconditioner
            self.coefficients.append(coefficients)

        def watch(steps: Steps, correction: Callable[[], Array]) -> bool:
            self.history += [math.hypot(norm * relative, floor) for norm in steps.norms]
            self._trial.record(steps.norms, goal.target)
            if len(steps.coefficients):
                coefficients.append(steps.coefficients)
            advance, empty_like = setup.residual.advance, setup.backend.xp.empty_like
            observer.report(self.history, lambda: advance(x, unit, correction(), empty_like(x)))
            return observer.stopped

        def load(r: Array) -> None:
            setup.backend.xp.multiply(start.vector, 1 / unit, out=r)

        return Run(
            load, size, goal, watch, observer.watches_every_step, self._trial.leeway, start.engine
        )
