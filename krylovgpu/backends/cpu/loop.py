"""The host loop and its stop rule; the twin of `monitor.cu`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from krylovgpu.backends.cpu.common import FAULT, STEP
from krylovgpu.backends.protocol import Array, Goal, Outcome


@dataclass(frozen=True)
class HostLoop:
    step: Callable[[], None]
    monitor: Array
    square: Array

    def advance(self, done: int, goal: Goal, single: bool) -> tuple[list[float], Outcome]:
        self.monitor[STEP], self.monitor[FAULT] = done, 0
        self.step()
        if fault := self.monitor[FAULT]:
            return [], Outcome(fault)
        norm = math.sqrt(self.square[0].real)
        if not math.isfinite(norm):
            return [], Outcome.NON_FINITE
        if norm <= goal.target:
            return [norm], Outcome.TARGET
        if norm > goal.ceiling:
            return [norm], Outcome.DIVERGED
        return [norm], Outcome.LIMIT if done + 1 >= goal.limit else Outcome.RUNNING
