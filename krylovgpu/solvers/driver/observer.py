"""Showing a solve to the user while it runs: callbacks and the progress bar."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress


class Step:
    """What a callback receives after each step.

    Attributes
    ----------
    iteration : int
        Counted from 1.
    residual : float
        The method's own estimate of ``‖b − A x‖₂ / ‖b‖₂``.
    """

    def __init__(self, iteration: int, residual: float, form_x: Callable[[], Array]) -> None:
        self.iteration, self.residual = iteration, residual
        self._form_x: Callable[[], Array] | None = form_x

    @cached_property
    def x(self) -> Array:
        """A copy of the iterate. It is formed when first read, which must be in the callback."""
        if self._form_x is None:
            raise InputError("step.x was first read after its callback had returned; read it there")
        return self._form_x()

    def __repr__(self) -> str:
        return f"Step(iteration={self.iteration}, residual={self.residual:.3e})"


Callback: TypeAlias = Callable[[Step], Any]


class ProgressBar:
    """Fills with the digits gained, or with the steps spent if that is further on."""

    def __init__(self, display: "Progress", label: str, maxiter: int) -> None:
        self._display, self._maxiter = display, maxiter
        self._task = display.add_task(label, total=1.0, state="")

    def begin(self, residual: float, tolerance: float) -> None:
        self._start = _digits(residual)
        self._digits_wanted = max(_digits(tolerance) - self._start, 1e-3)
        self.show(0, residual)

    def show(self, iteration: int, residual: float) -> None:
        gained = (_digits(residual) - self._start) / self._digits_wanted
        self._display.update(
            self._task,
            completed=min(1.0, max(iteration / max(self._maxiter, 1), gained)),
            state=f"step {iteration}, residual {residual:.2e}",
        )


def _digits(residual: float) -> float:
    return -math.log10(max(sys.float_info.min, residual))


@contextmanager
def progress_bar(wanted: bool, label: str, maxiter: int) -> Iterator[ProgressBar | None]:
    if not wanted:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    name, state = (
        TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[state]")
    )
    columns = (name, BarColumn(), state, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        yield ProgressBar(display, label, maxiter)


class Observer:
    """Passes the steps for one right-hand side on; `deliver` makes an iterate the user's."""

    def __init__(
        self,
        callback: Callback | None,
        bar: ProgressBar | None,
        deliver: Callable[[Array], Array],
        eager: bool,
    ) -> None:
        self._callback, self._bar, self._deliver = callback, bar, deliver
        self._eager = eager
        self.watches_every_step = callback is not None
        self.stopped = False

    def begin(self, residual: float, tolerance: float) -> None:
        if self._bar:
            self._bar.begin(residual, tolerance)

    def report(self, history: list[float], form_x: Callable[[], Array]) -> None:
        if self._bar:
            self._bar.show(len(history) - 1, history[-1])
        if self._callback is not None:
            step = Step(len(history) - 1, history[-1], lambda: self._deliver(form_x()))
            if self._eager:
                _ = step.x
            try:
                answer = self._callback(step)
            finally:
                step._form_x = None
            self.stopped = _is_yes(answer)


def _is_yes(answer: Any) -> bool:
    """Only a real yes stops: a callback may end in a call that returns something else."""
    is_boolean = isinstance(answer, bool) or str(getattr(answer, "dtype", "")).endswith("bool")
    return is_boolean and bool(answer)


def for_all_ranks(ranks: Ranks, callback: Callback | None) -> Callback:
    """A stop or an error on one rank is one on all, also on those that have no callback."""

    def shared(step: Step) -> bool:
        try:  # outside `agreeing`, so that the callback may catch the errors of other solvers
            stops = callback is not None and _is_yes(callback(step))
        except Exception:
            with ranks.agreeing():
                raise
        with ranks.agreeing():
            return ranks.any(stops)

    return shared
