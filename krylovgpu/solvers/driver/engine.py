"""A method's buffers and its recorded loop, for one right-hand side or for a batch of them."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import IDLE, Goal, Outcome, Steps
from krylovgpu.solvers.driver.iteration import Iteration, Workspace


@dataclass
class Run:
    """The steps from one true residual to the next. An engine fills in the last three fields.

    `load(r)` writes the start, whose norm is `norm`. `watch(steps, correction)` hears of new steps,
    after each one if `every_step`, and returns whether to stop.
    """

    load: Callable[[Array], None]
    norm: float
    goal: Goal
    watch: Callable[[Steps, Callable[[], Array]], bool]
    every_step: bool
    engine: "Engine | None"  # that must make it, in the place of the one that was asked
    outcome: Outcome = Outcome.RUNNING
    steps: int = 0
    correction: Array = None


# One right-hand side. It asks for a run, and looks at the result when it is resumed.
Runs: TypeAlias = Generator[Run, None, None]


class Engine:
    def __init__(self, space: Workspace, new_iteration: Callable[[Workspace], Iteration]) -> None:
        self.width, self._xp = space.width, space.backend.xp
        self.iteration = iteration = new_iteration(space)
        watched = (iteration.square, iteration.coefficients)
        capturable = space.A.capturable and space.M.capturable
        # A method for batches leaves a finished column alone; a pointwise M makes its step cheap.
        in_pairs = iteration.takes_blocks and space.M.pointwise
        self._loop = space.backend.loop(
            iteration.step, space.monitor, *watched, capturable, in_pairs
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return self.iteration.notes + self._loop.notes

    def solve(self, column: Runs, run: Run | None = None) -> None:
        """`run` is one that `column` has already asked for."""
        run = run or next(column, None)
        while run:
            engine = run.engine or self
            run.load(engine.iteration.r)
            engine._make([run])
            run.correction = engine.iteration.correction(run.steps) if run.steps else None
            run = next(column, None)

    def solve_batch(self, columns: Sequence[Runs], single: "Engine") -> None:
        """The columns start each run together. The last few go on alone, which costs less."""
        runs = [self._next_run(column, j) for j, column in enumerate(columns)]
        while sum(map(bool, runs)) > max(1, self.width // 4):
            self._make([*runs, *[None] * (self.width - len(runs))])
            corrections = self.iteration.correction(0)
            for j, run in enumerate(runs):
                if run:
                    run.correction = self._xp.ascontiguousarray(corrections[:, j])
                    runs[j] = self._next_run(columns[j], j)
        for j, run in enumerate(runs):
            if run:
                run.load = partial(_copy, self.iteration.r[:, j])
                single.solve(columns[j], run)

    def _next_run(self, column: Runs, j: int) -> Run | None:
        run = next(column, None)
        if run and run.engine:  # it leaves the batch, and is finished at once
            run.engine.solve(column, run)
            return None
        if run:
            run.load(self.iteration.r[:, j])
        return run

    def _make(self, runs: list[Run | None]) -> None:
        first = next(filter(None, runs))
        self.iteration.start(first.norm)
        while any(runs):
            done = [run.steps if run else 0 for run in runs]
            goals = [run.goal if run else IDLE for run in runs]
            for j, steps in enumerate(self._loop.advance(done, goals, first.every_step)):
                if run := runs[j]:
                    run.outcome, run.steps = steps.outcome, run.steps + len(steps.norms)
                    so_far = partial(self.iteration.correction, run.steps)
                    if (steps.norms and run.watch(steps, so_far)) or run.outcome:
                        runs[j] = None


def _copy(source: Array, target: Array) -> None:
    target[...] = source
