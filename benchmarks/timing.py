"""Warm, synchronised wall-clock times."""

import statistics
import time
from collections.abc import Callable
from typing import Any

_MOST_REPEATS = 21
_FEWEST_REPEATS = 3
SECONDS_ENOUGH = 0.5


def synchronize(device: str) -> None:
    if device != "cpu":
        import cupy

        cupy.cuda.Device().synchronize()


def seconds_of(device: str, work: Callable[[], Any]) -> tuple[float, Any]:
    """The time of one call, and its answer."""
    synchronize(device)
    began = time.perf_counter()
    answer = work()
    synchronize(device)
    return time.perf_counter() - began, answer


def median_seconds(
    device: str, work: Callable[[], Any], enough: float = SECONDS_ENOUGH
) -> tuple[float, Any]:
    """The median time of `work`, which the caller has run before, and its last answer."""
    times: list[float] = []
    while len(times) < _FEWEST_REPEATS or (len(times) < _MOST_REPEATS and sum(times) < enough):
        answer = None  # so that two answers are never held at once
        seconds, answer = seconds_of(device, work)
        times.append(seconds)
    return statistics.median(times), answer
