"""Whether a candidate goes on: the time that it still needs, against that of the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from krylovgpu.auto.candidates import Candidate, Candidates, Work
from krylovgpu.auto.rules import Reach
from krylovgpu.solvers import GMRES, BiCGStab

_FIRST_LOOK = 8
# A rate says little about the far future, least of all on one of CG's plateaus. So the steps that a
# candidate still needs are taken to be at most this many times those that it has had.
_FORESIGHT = 2
_AT_WORST = 30  # the same, for what its pace says of other candidates
_MARGIN = 1.4
_WORTH_FINISHING = 20  # a method that ends within maxiter may take so many times as long
_UNSHARED_STEPS = 50  # a candidate leaves part of maxiter to the others, unless so few remain


class Verdict(Enum):
    SLOWER = "another should be faster"
    STALLED = "it has stalled"
    STALE = "updates have left it stale"
    SINGULAR = "A has a null space"


class Progress(NamedTuple):
    steps: int
    digits_left: float
    recent_digits: float  # gained in the later half of the steps
    all_digits: float

    @classmethod
    def of(cls, distances: list[float]) -> "Progress":
        """The least of each window, since residuals swing, and CG's may first rise far."""
        steps = len(distances) - 1
        earlier = min(distances[steps // 4 + 1 : steps // 2 + 1])
        lately, least = min(distances[steps * 3 // 4 + 1 :]), min(distances)
        return cls(
            steps, _log(least), _log(earlier) - _log(lately), _log(distances[0]) - _log(least)
        )

    @property
    def steps_left(self) -> float:
        return self._steps_left_at(self.recent_digits)

    @property
    def steps_left_with_luck(self) -> float:
        """BiCGStab gains in fits and starts, so its whole history counts too."""
        return self._steps_left_at(max(self.recent_digits, self.all_digits / 2))

    def _steps_left_at(self, gain: float) -> float:
        return self.digits_left / gain * self.steps / 2 if gain > 0 else math.inf


@dataclass
class Judge:
    """For one turn of one candidate; a `limits.Judge`.

    `finds_null_space` is told the seconds spent on a slow solve, and may then look for the cause.
    """

    candidate: Candidate
    candidates: Candidates
    most_steps: int
    is_updated: bool
    finds_null_space: Callable[[float], bool]
    patience: float | None = None  # steps before it can count as stalled
    verdict: Verdict | None = None
    successor: Candidate | None = None
    pace: float = 0.0  # the steps for a digit that it last showed

    def __call__(self, distances: list[float]) -> int:
        steps = len(distances) - 1
        if steps < _FIRST_LOOK:
            return self._first_look() - steps
        if verdict := self._verdict(Progress.of(distances)):
            self.verdict = verdict
        return 0 if verdict else max(steps // 3, _FIRST_LOOK)

    def _first_look(self) -> int:
        """Until then, the steps are too few to pay for any set-up."""
        mine = self.candidate
        rivals = (each for each in self.candidates.open() if self.is_updated or each is not mine)
        setup = min((each.least_cost.setup for each in rivals), default=math.inf)
        steps = _MARGIN * setup / _FORESIGHT / (mine.least_cost.step or 1)
        if not self.is_updated and mine.usual_steps < math.inf:  # it was the cheapest for so many
            steps = max(steps, mine.usual_steps)
        return int(min(max(steps, _FIRST_LOOK), _UNSHARED_STEPS))

    def _verdict(self, now: Progress) -> Verdict | None:
        mine = self.candidate
        likely = now.steps_left_with_luck if mine.method.solver is BiCGStab else now.steps_left
        steps_left = min(likely, _FORESIGHT * now.steps)
        step = (mine.cost or mine.least_cost).step
        work, affordable = Work(now.digits_left), steps_left * step / _MARGIN
        self.pace = pace = min(now.steps_left, _AT_WORST * now.steps) / max(now.digits_left, 0.1)
        has_slowed = self.is_updated and pace > _MARGIN * (mine.pace or math.inf)
        if has_slowed and mine.seconds(work) < affordable:
            return Verdict.STALE
        if _FORESIGHT * now.steps < now.steps_left and self.finds_null_space(now.steps * step):
            return Verdict.SINGULAR
        runs_out = self._runs_out(now)
        self.successor = self.candidates.cheapest(work, affordable, mine, pace)
        if runs_out and not self.successor:
            self.successor = self._finisher(now, _WORTH_FINISHING * self.most_steps * step)
        if self.successor:
            return Verdict.SLOWER
        is_in_the_way = (
            runs_out and mine.usual_steps == math.inf and len(self.candidates.open()) > 1
        )
        return Verdict.STALLED if is_in_the_way or self._has_stalled(now) else None

    def _has_stalled(self, now: Progress) -> bool:
        """CG and MINRES cannot fail on a system that suits them, so they get longer."""
        solver, usual = self.candidate.method.solver, self.candidate.usual_steps
        is_sure = solver not in (GMRES, BiCGStab)
        if usual == math.inf:
            patience = 300.0 if solver is GMRES else 1000.0
        else:
            patience = max(1000 if is_sure else 60, 4 * usual)
        least_digits = 0.1 if is_sure else 0.3
        return now.steps >= (self.patience or patience) and now.recent_digits < least_digits

    def _runs_out(self, now: Progress) -> bool:
        """Whether it has had its share of maxiter, and the rest will not do."""
        has_had_share = now.steps >= max(self.most_steps // 3, _UNSHARED_STEPS)
        return not self.patience and has_had_share and now.steps + now.steps_left > self.most_steps

    def _finisher(self, now: Progress, seconds: float) -> Candidate | None:
        """A stronger candidate, for which the rest of maxiter should do."""
        stronger = (
            each
            for each in self.candidates.open()
            if each.rule.reach > max(self.candidate.rule.reach, Reach.FLOW)
            and each.least_cost.setup < seconds
            and each.usual_steps < self.most_steps - now.steps
        )
        work = Work(now.digits_left)
        best = min(stronger, key=lambda each: each.seconds(work), default=None)
        return best if best and best.seconds(work) < seconds else None


def _log(distance: float) -> float:
    return math.log10(min(max(distance, 1e-300), 1e300))
