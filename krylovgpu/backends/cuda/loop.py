"""Running a method's steps on the device; the stop rule itself stands in `monitor.cu`."""

from collections.abc import Callable

import cupy
import numpy as np

from krylovgpu.backends.cuda import graph
from krylovgpu.backends.cuda.launch import Kernels
from krylovgpu.backends.protocol import Array, Goal, Outcome

# A burst ends at whichever comes first, and Python then sees Ctrl-C and draws progress.
_BURST_STEPS = 1024
_BURST_NANOSECONDS = 100_000_000
_STEP, _OUTCOME, _NORMS = 0, 2, 9  # places in `StopRule`, in 8-byte words


def new_monitor() -> Array:
    return cupy.zeros(_NORMS + _BURST_STEPS, np.int64)


class DeviceLoop:
    """Steps in a CUDA graph where that is possible, else the same steps one at a time."""

    def __init__(
        self, step: Callable[[], None], monitor: Array, square: Array, capturable: bool
    ) -> None:
        self._step, self._monitor, self._square = step, monitor, square
        self._report = np.empty(len(monitor), np.int64)
        while_nodes = graph.has_while_nodes()
        self._rule = Kernels("monitor", 1, np.dtype(float), HAS_WHILE_NODES=int(while_nodes))
        self._graph = None
        if capturable and while_nodes:
            step()  # loads every kernel, and lets libraries do their one-time work, unrecorded
            self._graph = graph.WhileGraph(self._record_step)

    def _record_step(self, condition: int) -> None:
        self._step()
        self._rule.close_step_in_graph(self._monitor, self._square, np.uint64(condition))

    def advance(self, done: int, goal: Goal, single: bool) -> tuple[list[float], Outcome]:
        most_steps = 1 if single or self._graph is None else _BURST_STEPS
        self._rule.open_burst(self._monitor, done, most_steps, _BURST_NANOSECONDS, *goal)
        if self._graph is None:
            self._step()
            self._rule.close_step(self._monitor, self._square)
        else:
            self._graph.launch()
        words = _NORMS + min(most_steps, goal.limit - done)
        report = self._monitor[:words].get(out=self._report[:words])
        norms = report[_NORMS : _NORMS + report[_STEP] - done].view(np.float64)
        return norms.tolist(), Outcome(report[_OUTCOME])
