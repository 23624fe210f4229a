"""One account of several solves: the best `x` so far, and every step that was spent."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.result import Result, Status, join_columns

FINAL = (Status.CONVERGED, Status.STOPPED, Status.INCONSISTENT)  # no other method would differ


def first_and_last(columns: Sequence[Result]) -> tuple[float, float]:
    """The largest residual before and after one solve, in the norm that each column followed."""
    firsts, lasts = zip(*map(_first_and_last, columns), strict=True)
    return max(firsts), max(lasts)


class Account:
    def __init__(self, x0: Any, began: float) -> None:
        self._began = began
        self.x = x0  # where the next solve starts, in the library and the shape of b
        self.columns: list[Result] = []  # each one's best solve, with the steps of all its solves
        self.tripped: frozenset[int] = (
            frozenset()
        )  # columns that have turned to the scaled residual
        self._solve_seconds = 0.0

    @property
    def iterations(self) -> int:
        return max((column.iterations for column in self.columns), default=0)

    def add(self, result: Result) -> None:
        self._solve_seconds += result.solve_seconds
        news = result.columns
        self.columns = [*map(_continued, self.columns, news)] if self.columns else [*news]
        self.x = result.x
        self.tripped = frozenset(
            j for j, new in enumerate(news) if new._diagnosis.first_scaled_residual is not None
        )

    def result(self, notes: list[str], ending: Status | None) -> Result:
        """`ending` is the status of unsolved columns; `None` where the methods ran out."""

        def status(own: Status) -> Status:
            if own in FINAL:
                return own
            return ending or (Status.STAGNATED if own is Status.MAX_ITERATIONS else own)

        seconds = time.perf_counter() - self._began - self._solve_seconds
        columns = [
            replace(c, status=status(c.status), notes=(*notes, *c.notes), setup_seconds=seconds)
            for c in self.columns
        ]
        if len(columns) == 1:
            return replace(columns[0], x=self.x, solve_seconds=self._solve_seconds)
        whole = join_columns(columns, self.x, self._solve_seconds)
        hardest = max(columns, key=lambda column: column.iterations)
        return replace(whole, method=hardest.method, _choose=hardest._choose)


def _first_and_last(column: Result) -> tuple[float, float]:
    first, last = column._diagnosis.first_scaled_residual, column.scaled_residual
    return (column.history[0], column.residual) if first is None or last is None else (first, last)


def _continued(old: Result, new: Result) -> Result:
    # A solve that gained nothing leaves the credit, and the status, to the one before.
    first, last = _first_and_last(new)
    gained = last < first or new.residual < old.residual or new.status in FINAL
    return replace(
        new if gained and old.status not in FINAL else old,
        residual=new.residual,
        scaled_residual=new.scaled_residual,
        iterations=old.iterations + new.iterations,
        history=np.concatenate([old.history, new.history[1:]]),
        solve_seconds=old.solve_seconds + new.solve_seconds,
    )
