"""The host loop and its stop rule; the twin of `monitor.cu`."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from krylovgpu.backends.arrays import Array, width_of
from krylovgpu.backends.cpu.common import FAULT, STEP
from krylovgpu.backends.cpu.threads import serial
from krylovgpu.backends.protocol import Goal, Outcome, Steps

_BURST_STEPS, _BURST_SECONDS = 256, 0.1  # after whichever comes first, progress is drawn


class HostLoop:
    notes: tuple[str, ...] = ()

    def __init__(
        self, step: Callable[[], None], monitor: Array, square: Array, coefficients: Array
    ) -> None:
        self._step, self._has_coefficients = step, coefficients is not None
        watched = (monitor, square.real, square.real if coefficients is None else coefficients.real)
        self._watched = [array if array.ndim == 2 else array[:, None] for array in watched]
        # For each column and each step of a burst, the norm and two coefficients.
        self._records = np.empty((width_of(monitor), _BURST_STEPS, 3))

    def advance(self, done: list[int], goals: list[Goal], single: bool) -> list[Steps]:
        (monitor, square, coefficients), records = self._watched, self._records
        monitor[STEP] = done
        monitor[FAULT] = [Outcome.LIMIT * (k >= g.limit) for k, g in zip(done, goals, strict=True)]
        step, limits, deadline = self._step, np.array(goals), perf_counter() + _BURST_SECONDS
        for k in range(1 if single else _BURST_STEPS):
            step()
            if not _close_step(monitor, square, coefficients, limits, records, k):
                break
            if perf_counter() > deadline:
                break
        return [
            self._report(records[j, : count - done[j]], Outcome(fault))
            for j, (count, fault) in enumerate(monitor.T.tolist())
        ]

    def _report(self, records: Array, outcome: Outcome) -> Steps:
        pairs = records[:, 1:].copy() if self._has_coefficients else []
        return Steps(records[:, 0].tolist(), pairs, outcome)


@serial
def _close_step(
    monitor: Array, square: Array, coefficients: Array, goals: Array, records: Array, k: int
) -> bool:
    """Whether any column goes on. One that has ended is marked with a fault, which freezes it."""
    goes_on = False
    for j in range(len(goals)):
        norm = math.sqrt(square[0, j])
        if monitor[FAULT, j] or not math.isfinite(norm):
            monitor[FAULT, j] = monitor[FAULT, j] or Outcome.NON_FINITE.value
            continue
        records[j, k, 0] = norm
        records[j, k, 1], records[j, k, 2] = coefficients[0, j], coefficients[-1, j]
        monitor[STEP, j] += 1
        if norm <= goals[j, 0]:
            monitor[FAULT, j] = Outcome.TARGET.value
        elif norm > goals[j, 1]:
            monitor[FAULT, j] = Outcome.DIVERGED.value
        elif monitor[STEP, j] >= goals[j, 2]:
            monitor[FAULT, j] = Outcome.LIMIT.value
        else:
            goes_on = True
    return goes_on
