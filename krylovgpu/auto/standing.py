"""The method in use, and whether another would have done its work for less."""

import math
from dataclasses import dataclass

from krylovgpu.auto.candidates import Candidate, Candidates, Work
from krylovgpu.result import Result
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.pace import steps_per_digit

_DOUBT = 1.25  # the pace of one method differs by about this much from solve to solve


@dataclass
class Standing:
    """It rents until buying would have been cheaper, which costs at most twice the best policy."""

    candidate: Candidate
    solver: Solver
    work: Work = Work(0.0, 0)  # noqa: RUF009 (a tuple)
    steps: int = 0

    def record(self, result: Result, candidates: Candidates) -> None:
        """A solve that has converged."""
        digits, solves, updates = self.work
        for column in result.columns:
            first, last = column.history[0], column.history[-1]
            digits += math.log10(first / last) if 0 < last < first < math.inf else 0
            self.steps += column.iterations
        self.work = Work(digits, solves + len(result.columns), updates)
        if not updates and solves == 0 and (pace := steps_per_digit(result.history.tolist())):
            candidates.learn(self.candidate, pace)

    def count_update(self) -> None:
        self.work = self.work._replace(updates=self.work.updates + 1)

    @property
    def may_be_stale(self) -> bool:
        return self.work.updates > 0 and self.solver._can_go_stale

    def better(self, candidates: Candidates) -> Candidate | None:
        """One whose set-up the steps lost so far would have paid for; perhaps the same, anew."""
        mine, work = self.candidate, self.work._replace(digits=_DOUBT * self.work.digits)
        if mine.cost is None or work.solves < 2:
            return None
        spent = work.updates * mine.cost.update + self.steps * mine.cost.step
        if self.may_be_stale and mine.pace and mine.seconds(work) < spent:
            return mine
        return candidates.cheapest(work, spent, mine, self.steps / max(self.work.digits, 1))
