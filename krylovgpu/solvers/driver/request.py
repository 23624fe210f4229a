"""One call of `solve`: its checked arguments, and the way through its columns."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.result import Result, Status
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

_SOLVED = (Status.CONVERGED, Status.INCONSISTENT)


@dataclass(frozen=True)
class Request:
    """`dtype` holds the solver's values, `b` and `x0`."""

    rhs: Vectors
    guess: Vectors | None
    dtype: DType
    limits: Limits
    transpose: str
    callback: Callback | None

    @classmethod
    def checked(
        cls,
        n: int,
        dtype: DType,
        b: Any,
        x0: Any,
        limits: Limits,
        transpose: str,
        callback: Callback | None,
    ) -> "Request":
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be callable, not {callback!r}")
        options.choice("transpose", transpose, ["N", "T", "C"])
        rhs = b if isinstance(b, Vectors) else Vectors.checked("b", b, n)
        dtype = np.promote_types(dtype, rhs.dtype)
        guess = None if x0 is None else Vectors.checked("x0", x0, n)
        if guess and guess.count != rhs.count:
            raise InputError(f"x0 has shape {guess.array.shape}, but b has {rhs.array.shape}")
        if guess and guess.dtype.kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        rhs.require_type(dtype)
        return cls(rhs, guess, dtype, limits, transpose, callback)

    def agreed(self, ranks: Ranks) -> "Request":
        """Ranks that asked for different things would wait for one another for ever."""
        if ranks.size == 1:
            return self
        alike = {
            "the number of columns in b": self.rhs.count,
            "rtol, atol, maxiter and norm": replace(self.limits, judge=None),
            "whether x0 is given": self.guess is not None,
            "transpose": self.transpose,
        }
        requests = ranks.gather((alike, self.dtype, self.callback is not None))
        for what in alike:
            if len({theirs[what] for theirs, _, _ in requests}) > 1:
                raise InputError(f"the ranks differ in {what}")
        callback = for_all_ranks(ranks, self.callback) if any(r[2] for r in requests) else None
        return replace(self, dtype=np.result_type(*(r[1] for r in requests)), callback=callback)

    def solve(self, setup: Setup, progress: bool, method: str, warm_start: int) -> list[Result]:
        """A result for each column. For a transpose, `setup` is that of the adjoint."""
        columns, count = list(self._columns(setup)), self.rhs.count
        # A callback sees one column after another.
        blocks = setup.block_engine(count) if count > 1 and self.callback is None else None
        width, results = blocks.width if blocks else 1, []
        recent = setup.recent(warm_start) if warm_start else None
        with progress_bar(progress and setup.ranks.rank == 0, method, self.limits.maxiter) as bar:
            for first in range(0, count, width):
                began, group, runs = time.perf_counter(), [], []
                for j, (b, b_norm, x0) in enumerate(columns[first : first + width], first):
                    b, x0 = (v if v is None else self._inward(setup, v) for v in (b, x0))
                    group.append(
                        Refinement(setup, b, b_norm, self.limits, self._observer(setup, bar))
                    )
                    is_given = x0 is not None
                    x0 = recent.start(b, x0) if recent else x0
                    runs.append(group[-1].runs(x0, is_given, j in self.limits.tripped))
                if blocks:
                    blocks.solve_block(runs, setup.engine)
                else:
                    setup.engine.solve(runs[0])
                setup.raise_deferred()
                for column in group:
                    if recent is not None and column.status in _SOLVED:
                        recent.add(column.x, column.b, column.b_norm)
                    if setup.staleness and not self.limits.judge:  # which sees to that itself
                        column.notes += setup.staleness.notes(column.history)
                seconds = (time.perf_counter() - began) / len(group)
                results += [self._result(setup, column, seconds, method) for column in group]
        return results

    def _columns(self, setup: Setup) -> Any:
        """Each column of b, its norm and its x0. The norm shows whether b is finite."""
        backend, wide, guesses = setup.backend, widened(self.dtype), [None] * self.rhs.count
        with setup.ranks.agreeing(), np.errstate(over="ignore"):
            columns = self.rhs.columns(backend, wide)
            if self.guess:
                guesses = self.guess.finite_columns(backend, self.dtype)
        norms = [setup.residual.norm(b) for b in columns]
        if not all(map(math.isfinite, norms)):
            with setup.ranks.agreeing():
                self.rhs.finite_columns(backend, wide)
            raise InputError("the norm of b is too large for double precision; scale the system")
        return zip(columns, norms, guesses, strict=True)

    def _inward(self, setup: Setup, vector: Array) -> Array:
        return self._conjugated(setup.matrix.inward(vector))

    def _outward(self, setup: Setup, x: Array) -> Array:
        return self._conjugated(setup.matrix.outward(x))

    def _conjugated(self, vector: Array) -> Array:
        """``Aᵀx = b`` is solved as ``Aᴴ x̄ = b̄``."""
        return vector.conj() if self.transpose == "T" and vector.dtype.kind == "c" else vector

    def _observer(self, setup: Setup, bar: ProgressBar | None) -> Observer:
        hand_over = self.rhs.like if self.rhs.count == 1 else self.rhs.deliver
        # Removing the null space from an iterate is collective, so it cannot wait to be asked for.
        eager = setup.ranks.size > 1 and setup.residual.project is not None
        return Observer(
            self.callback, bar, lambda x: hand_over(setup.backend, self._outward(setup, x)), eager
        )

    def _result(self, setup: Setup, column: Refinement, seconds: float, method: str) -> Result:
        return Result(
            x=self._outward(setup, column.x),
            status=column.status,
            iterations=len(column.history) - 1,
            residual=column.residual,
            scaled_residual=column.scaled_residual,
            history=np.array(column.history),
            setup_seconds=setup.seconds,
            solve_seconds=seconds,
            device=setup.backend.name,
            method=method,
            notes=(*setup.notes, *column.notes),
            _diagnosis=column.diagnosis,
            _lanczos=tuple(np.concatenate(run) for run in column.coefficients if run),
        )
