"""The host loop and its stop rule; the twin of `monitor.cu`."""

import math
from collections.abc import Callable

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import FAULT, STEP, columns_of
from krylovgpu.backends.protocol import Goal, Outcome, Steps


class HostLoop:
    notes: tuple[str, ...] = ()

    def __init__(
        self, step: Callable[[], None], monitor: Array, square: Array, coefficients: Array
    ) -> None:
        self._step, self._monitors, self._squares = step, columns_of(monitor), columns_of(square)
        self._coefficients = None if coefficients is None else columns_of(coefficients)

    def advance(self, done: list[int], goals: list[Goal], single: bool) -> list[Steps]:
        for monitor, steps, goal in zip(self._monitors, done, goals, strict=True):
            monitor[STEP], monitor[FAULT] = steps, Outcome.LIMIT if steps >= goal.limit else 0
        self._step()
        return [self._judge(j, done[j], goal) for j, goal in enumerate(goals)]

    def _judge(self, column: int, done: int, goal: Goal) -> Steps:
        if fault := self._monitors[column][FAULT]:
            return Steps([], [], Outcome(fault))
        norm = math.sqrt(self._squares[column][0].real)
        if not math.isfinite(norm):
            return Steps([], [], Outcome.NON_FINITE)
        if norm <= goal.target:
            outcome = Outcome.TARGET
        elif norm > goal.ceiling:
            outcome = Outcome.DIVERGED
        else:
            outcome = Outcome.LIMIT if done + 1 >= goal.limit else Outcome.RUNNING
        pairs = [self._coefficients[column].real.tolist()] if self._coefficients else []
        return Steps([norm], pairs, outcome)
