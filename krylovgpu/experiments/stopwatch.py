"""Holding a run to its time limit, from a thread that looks at the call stacks.

A callback would see neither the set-up nor the compilers, and would make a GPU wait after each
step, which changes the times that are being measured.
"""

import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from krylovgpu.solvers.driver import request
from krylovgpu.solvers.driver.refinement import Refinement

# Time in these modules and packages is spent once for a process or a cache, so no run pays for it.
_COMPILERS = ("numba.", "llvmlite.", "cupy.cuda.compiler.", "krylovgpu.backends.cuda.compiler.")
_STARTING = ("importlib._bootstrap", "krylovgpu.backends.devices")
_SECONDS_BETWEEN_LOOKS = 0.02
_LONGEST_LOADING_SECONDS = 10.0  # of a shared library, during which no Python thread runs


class Overrun(NamedTuple):
    """How far a run had come when it was ended."""

    setup_seconds: float
    solve_seconds: float
    history: list[float]  # empty during the set-up


class Stopwatch:
    """Both functions are called from its thread.

    `tell_time_left` lets another process step in where a long call keeps this thread from running.
    `abandon` is to end the process.
    """

    def __init__(
        self, tell_time_left: Callable[[float], None], abandon: Callable[[Overrun], None]
    ) -> None:
        self._tell_time_left, self._abandon = tell_time_left, abandon
        self.seconds = 0.0  # that the last block was charged

    @contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        self.seconds = 0.0
        if seconds == math.inf:
            yield
            return
        done = threading.Event()
        arguments = seconds, threading.get_ident(), done, time.monotonic()
        thread = threading.Thread(target=self._watch, args=arguments, daemon=True)
        self._tell_time_left(seconds)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._tell_time_left(math.inf)

    def _watch(self, limit: float, watched: int, done: threading.Event, last: float) -> None:
        solving, was_excused, is_done = 0.0, False, False
        while not is_done:
            is_done = done.wait(_SECONDS_BETWEEN_LOOKS)
            now, stacks = time.monotonic(), _stacks()
            is_excused = any(_is_one_time(frame) for stack in stacks.values() for frame in stack)
            solves = [frame for frame in stacks[watched] if _module(frame) == request.__name__]
            if is_excused or was_excused:  # in doubt, for the run
                self._tell_time_left(limit - self.seconds + is_excused * _LONGEST_LOADING_SECONDS)
            else:
                self.seconds += now - last
                solving += (now - last) * bool(solves)
            last, was_excused = now, is_excused
            if self.seconds > limit and not is_done:
                self._abandon(Overrun(self.seconds - solving, solving, _history(solves)))
                return


def _stacks() -> dict[int, list[FrameType]]:
    """By thread, with the innermost call first."""
    tops = sys._current_frames()
    del tops[threading.get_ident()]  # a frame that held itself would keep the others' arrays alive
    return {thread: [f for f, _ in traceback.walk_stack(top)] for thread, top in tops.items()}


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def _is_one_time(frame: FrameType) -> bool:
    return _module(frame) in _STARTING or f"{_module(frame)}.".startswith(_COMPILERS)


def _history(solves: list[FrameType]) -> list[float]:
    """Of the outermost solve; among several right-hand sides, of the first that is under way."""
    for frame in reversed(solves):
        for column in frame.f_locals.get("group", ()):
            if isinstance(column, Refinement) and any(column.history):
                return list(column.history)
    return []
