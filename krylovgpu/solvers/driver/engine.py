"""A method's buffers and its recorded loop, for one right-hand side or for a block of them."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import IDLE, Goal, Outcome, Steps
from krylovgpu.solvers.driver.iteration import Method
from krylovgpu.solvers.driver.reduced import SchurComplement
from krylovgpu.solvers.driver.workspace import Workspace


@dataclass
class Run:
    """The steps from one true residual to the next. An engine fills in the last three fields.

    `load(r)` writes the start, whose norm is `norm`. `watch(steps, correction)` hears of new steps,
    after each one if `every_step`, and returns whether to stop. `leeway()` is the number of steps
    until it must be asked again, or 0 to stop; a pause changes nothing in the iterates.
    """

    load: Callable[[Array], None]
    norm: float
    goal: Goal
    watch: Callable[[Steps, Callable[[], Array]], bool]
    every_step: bool
    leeway: Callable[[], int]
    engine: "Engine | None"  # that must make it, in the place of the one that was asked
    outcome: Outcome = Outcome.RUNNING
    steps: int = 0
    correction: Array = None


# One right-hand side. It asks for a run, and looks at the result when it is resumed.
Runs: TypeAlias = Generator[Run, None, None]


class Engine:
    """Solves ``A d = r``. The method may see a Schur complement, or rows divided by `scales`."""

    def __init__(
        self,
        method: Method,
        space: Workspace,
        rows: int,
        complement: SchurComplement | None,
        scales: Array = None,
    ) -> None:
        self.width, self._backend, self._space = space.width, space.backend, space
        self._complement, self._scales = complement, scales
        self.iteration = iteration = method.iteration(space)
        self.r = iteration.r
        if complement:
            self.r, self._d = (
                space.backend.vector_block(rows, self.width, space.dtype) for _ in "rd"
            )
        watched = (space.monitor, iteration.square, iteration.coefficients)
        is_recordable = space.A.is_recordable and space.M.is_recordable
        # A method for blocks leaves a finished column alone; a fused M makes its step cheap.
        in_pairs = method.takes_blocks and space.is_fused
        self._loop = space.backend.loop(iteration.step, *watched, is_recordable, in_pairs)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._space.A.notes + self.iteration.notes + self._loop.notes

    def solve(self, column: Runs, run: Run | None = None) -> None:
        """`run` is one that `column` has already asked for."""
        run = run or next(column, None)
        while run:
            engine = run.engine or self
            run.load(engine.r)
            engine._make([run])
            run.correction = engine._correction(run.steps) if run.steps else None
            run = next(column, None)

    def solve_block(self, columns: Sequence[Runs], single: "Engine") -> None:
        """The columns start each run together. The last few go on alone, which costs less."""
        runs = [self._next_run(column, j) for j, column in enumerate(columns)]
        while sum(map(bool, runs)) > max(1, self.width // 4):
            self._make([*runs, *[None] * (self.width - len(runs))])
            corrections = self._correction(0)
            for j, run in enumerate(runs):
                if run:
                    run.correction = self._backend.xp.ascontiguousarray(corrections[:, j])
                    runs[j] = self._next_run(columns[j], j)
        for j, run in enumerate(runs):
            if run:
                run.load = partial(self._backend.xp.copyto, src=self.r[:, j])
                single.solve(columns[j], run)

    def _next_run(self, column: Runs, j: int) -> Run | None:
        run = next(column, None)
        if run and run.engine:  # it leaves the block, and is finished at once
            run.engine.solve(column, run)
            return None
        if run:
            run.load(self.r[:, j])
        return run

    def _make(self, runs: list[Run | None]) -> None:
        first = next(filter(None, runs))
        self._start(first.norm)
        pause = 0
        while any(runs):
            done = [run.steps if run else 0 for run in runs]
            if max(done) == pause:
                pause += min(run.leeway() for run in runs if run)
                pause += pause % 2  # a method cannot go on from an idle step, which odd counts have
            goals = [
                run.goal._replace(limit=min(run.goal.limit, pause)) if run else IDLE for run in runs
            ]
            for j, steps in enumerate(self._loop.advance(done, goals, first.every_step)):
                if run := runs[j]:
                    run.outcome, run.steps = steps.outcome, run.steps + len(steps.norms)
                    so_far = partial(self._correction, run.steps)
                    is_stopped = bool(steps.norms) and run.watch(steps, so_far)
                    if run.outcome is Outcome.LIMIT and run.steps < run.goal.limit and run.leeway():
                        run.outcome = Outcome.RUNNING
                    if is_stopped or run.outcome:
                        runs[j] = None

    def _start(self, norm: float) -> None:
        r = self.iteration.r
        if self._complement:
            self._complement.reduce(self.r, self._d, r)
        if self._scales is not None:
            with np.errstate(all="ignore"):
                r /= self._scales
        if self._complement:
            # If that is zero, a method would break down. Far less than rounding gives it a step.
            r[:1] += float(np.finfo(r.dtype).eps) ** 2
        self.iteration.start(norm)

    def _correction(self, steps: int) -> Array:
        correction = self.iteration.correction(steps)
        if self._complement is None:
            return correction
        self._complement.extend(self.r, correction, self._d)
        return self._d
