"""Running a method's steps on the device; the stop rule itself stands in `monitor.cu`."""

from collections.abc import Callable
from functools import partial

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cuda import graph
from krylovgpu.backends.cuda.launch import Kernels, rehearsal
from krylovgpu.backends.cuda.sources import MONITOR_WORDS
from krylovgpu.backends.protocol import Goal, Outcome, Steps

_STEP, _OUTCOME, _RECORDS, _RECORD_WORDS = 0, 2, 9, 3  # positions in `StopRule`, in 8-byte words
# A burst ends at whichever comes first, and Python then sees Ctrl-C and draws progress.
_BURST_STEPS = (MONITOR_WORDS - _RECORDS) // _RECORD_WORDS // 2 * 2
_BURST_NANOSECONDS = 100_000_000


def new_monitor(width: int) -> Array:
    return cupy.zeros((width, MONITOR_WORDS), np.int64)


def _stop_rule() -> tuple[Kernels, str]:
    """Its kernels, and why they cannot end a while node, if so."""
    build = partial(Kernels, "monitor", 1, np.dtype(float))
    if not graph.has_while_nodes():
        return build(HAS_WHILE_NODES=0), "while nodes need a driver for CUDA 12.4"
    try:
        rule = build(HAS_WHILE_NODES=1)
        _ = rule.close_step_in_graph  # loads the module, which calls into the driver's runtime
    except cupy.cuda.driver.CUDADriverError as error:
        return build(HAS_WHILE_NODES=0), f"the driver would not load its last kernel ({error})"
    return rule, ""


class DeviceLoop:
    """Steps in a CUDA graph where that is possible, else the same steps one at a time."""

    notes: tuple[str, ...] = ()

    def __init__(
        self,
        step: Callable[[], None],
        monitor: Array,
        square: Array,
        coefficients: Array,
        is_recordable: bool,
        in_pairs: bool,
    ) -> None:
        self._step, self._monitor, self._columns = step, monitor, list(monitor)
        self._watched = (monitor, len(monitor), square.itemsize // 8, square, coefficients)
        self._has_coefficients = coefficients is not None
        self._graph: graph.WhileGraph | None = None
        self._in_pairs = in_pairs
        self._rule, refusal = _stop_rule()
        if is_recordable and refusal:
            self._leave_graph(refusal)
        elif is_recordable:
            with rehearsal():  # buffers are made, and libraries do their one-time work, unrecorded
                step()
            try:
                self._graph = graph.record(self._record_step)
            except graph.Refused as error:
                self._leave_graph(str(error))

    def _leave_graph(self, reason: str) -> None:
        self._graph = None
        self.notes = (
            f"took each step from the host, which is slower, and not from a CUDA graph: {reason}",
        )

    def _record_step(self, condition: int) -> None:
        if self._in_pairs:  # a round of the while node costs as much as a launch
            self._take_step()
        self._step()
        self._rule.close_step_in_graph(*self._watched, np.uint64(condition))

    def _take_step(self) -> None:
        self._step()
        self._rule.close_step(*self._watched)

    def advance(self, done: list[int], goals: list[Goal], single: bool) -> list[Steps]:
        recorded = None if single and self._in_pairs else self._graph
        most_steps = 1 if single or recorded is None else _BURST_STEPS
        for monitor, steps, goal in zip(self._columns, done, goals, strict=True):
            self._rule.open_burst(monitor, steps, most_steps, _BURST_NANOSECONDS, *goal)
        try:
            (recorded.launch if recorded else self._take_step)()
        except graph.Refused as error:
            self._leave_graph(str(error))
            return self.advance(done, goals, single)
        if len(goals) > 1:
            return list(map(self._read, self._monitor.get(), done))
        words = _RECORDS + _RECORD_WORDS * min(most_steps, goals[0].limit - done[0])
        return [self._read(self._columns[0][:words].get(), done[0])]

    def _read(self, report: Array, done: int) -> Steps:
        words = _RECORD_WORDS * (report[_STEP] - done)
        records = report[_RECORDS : _RECORDS + words].view(np.float64).reshape(-1, _RECORD_WORDS)
        pairs = records[:, 1:] if self._has_coefficients else []
        return Steps(records[:, 0].tolist(), pairs, Outcome(report[_OUTCOME]))
