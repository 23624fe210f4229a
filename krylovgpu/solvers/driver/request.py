"""One call of `solve`: its checked arguments, and the way through its columns."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.result import Result
from krylovgpu.solvers.driver.limits import Limits
from krylovgpu.solvers.driver.observer import (
    Callback,
    Observer,
    ProgressBar,
    for_all_ranks,
    progress_bar,
)
from krylovgpu.solvers.driver.refinement import Refinement
from krylovgpu.solvers.driver.setup import Setup


@dataclass(frozen=True)
class Request:
    """`dtype` holds the solver's values, `b` and `x0`."""

    rhs: Vectors
    guess: Vectors | None
    dtype: DType
    limits: Limits
    callback: Callback | None
    tripped: frozenset[int] = frozenset()  # columns whose guard did, in the solve that gave x0

    @classmethod
    def checked(
        cls, n: int, dtype: DType, b: Any, x0: Any, limits: Limits, callback: Callback | None
    ) -> "Request":
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be callable, not {callback!r}")
        rhs = Vectors.checked("b", b, n)
        dtype = np.promote_types(dtype, rhs.dtype)
        guess = None if x0 is None else Vectors.checked("x0", x0, n)
        if guess and guess.count != rhs.count:
            raise InputError(f"x0 has shape {guess.array.shape}, but b has {rhs.array.shape}")
        if guess and guess.dtype.kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        rhs.require_type(dtype)
        return cls(rhs, guess, dtype, limits, callback)

    def agreed(self, ranks: Ranks) -> "Request":
        """Ranks that asked for different things would wait for one another for ever."""
        if ranks.size == 1:
            return self
        alike = {
            "the number of columns in b": self.rhs.count,
            "rtol, atol, maxiter and norm": self.limits,
            "whether x0 is given": self.guess is not None,
        }
        requests = ranks.gather((alike, self.dtype, self.callback is not None))
        for what in alike:
            if len({theirs[what] for theirs, _, _ in requests}) > 1:
                raise InputError(f"the ranks differ in {what}")
        callback = for_all_ranks(ranks, self.callback) if any(r[2] for r in requests) else None
        return replace(self, dtype=np.result_type(*(r[1] for r in requests)), callback=callback)

    def solve(
        self, setup: Setup, progress: bool, method: str, notes: Callable[[], tuple[str, ...]]
    ) -> list[Result]:
        """A result for each column. `notes` are those of the set-up, which a solve may add to."""
        with setup.ranks.agreeing():
            columns, guesses = self._finite_columns(setup.backend)
        count, inward = self.rhs.count, setup.arranged.inward
        # A callback sees one column after another.
        batches = setup.batch_engine(count) if count > 1 and self.callback is None else None
        width, results = batches.width if batches else 1, []
        with progress_bar(progress and setup.ranks.rank == 0, method, self.limits.maxiter) as bar:
            for first in range(0, count, width):
                began, chosen = time.perf_counter(), slice(first, first + width)
                group = [
                    Refinement(setup, inward(b), self.limits, self._observer(setup, bar))
                    for b in columns[chosen]
                ]
                runs = [
                    column.runs(None if x0 is None else inward(x0), j in self.tripped)
                    for j, (column, x0) in enumerate(
                        zip(group, guesses[chosen], strict=True), first
                    )
                ]
                if batches:
                    batches.solve_batch(runs, setup.engine)
                else:
                    setup.engine.solve(runs[0])
                setup.raise_deferred()
                seconds = (time.perf_counter() - began) / len(group)
                results += [_result(setup, column, seconds, method, notes()) for column in group]
        return results

    def _observer(self, setup: Setup, bar: ProgressBar | None) -> Observer:
        hand_over = self.rhs.like if self.rhs.count == 1 else self.rhs.deliver

        def deliver(x: Array) -> Array:
            return hand_over(setup.backend, setup.arranged.outward(x))

        # Removing the null space from an iterate is collective, so it cannot wait to be asked for.
        eager = setup.ranks.size > 1 and setup.projector is not None
        return Observer(self.callback, bar, deliver, eager)

    def _finite_columns(self, backend: Backend) -> tuple[Array, Any]:
        columns = self.rhs.finite_columns(backend, widened(self.dtype))
        if self.guess is None:
            return columns, [None] * self.rhs.count
        return columns, self.guess.finite_columns(backend, self.dtype)


def _result(
    setup: Setup, column: Refinement, seconds: float, method: str, notes: tuple[str, ...]
) -> Result:
    return Result(
        x=setup.arranged.outward(column.x),
        status=column.status,
        iterations=len(column.history) - 1,
        residual=column.residual,
        scaled_residual=column.scaled_residual,
        history=np.array(column.history),
        setup_seconds=setup.seconds,
        solve_seconds=seconds,
        device=setup.backend.name,
        method=method,
        notes=(*notes, *column.notes),
        _diagnosis=column.diagnosis,
        _lanczos=tuple(np.concatenate(run) for run in column.coefficients if run),
    )
