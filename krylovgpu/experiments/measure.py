"""Making one run, and timing it warm."""

import gc
import statistics
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from krylovgpu import auto
from krylovgpu.auto import AUTO
from krylovgpu.errors import ConvergenceWarning
from krylovgpu.experiments import records
from krylovgpu.experiments.config.cases import Case
from krylovgpu.experiments.config.methods import HINTS, OWN, solver_options
from krylovgpu.experiments.config.problems import POSING, nodes_of
from krylovgpu.experiments.stopwatch import Stopwatch
from krylovgpu.experiments.systems import PosedSystem, Posing
from krylovgpu.inputs.options import value_type
from krylovgpu.io import System

# Every step runs the same kernels, so a few steps compile them all.
_WARM_UP_STEPS = 3
# A first solve also starts threads and libraries, which the stopwatch cannot tell from its work.
_WARM_UP_GRACE_SECONDS = 1.0


class Bench:
    """Holds one system at a time. Both methods return fields of a `Run`."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._system: PosedSystem | None = None

    def load(self, case: Case) -> dict[str, Any]:
        self._system = None
        options = case.problem.arguments()
        self._hints = {name: options.pop(name) for name in HINTS if name in options}
        posing = Posing(**{name: options.pop(name) for name in POSING if name in options})
        built = case.problem.constructor(**options)
        system = built if isinstance(built, System) else System(built, None)
        self._system = posing.pose(system, case.seed)
        return self._system.fields()

    def measure(self, case: Case) -> dict[str, Any]:
        system = self._system
        assert system is not None
        own = case.solver.arguments()
        shared = {name: own.pop(name) for name in solver_options() if name in own}
        if case.preconditioner.target == AUTO:  # a named preconditioner runs as it is written
            shared |= self._hints | {name: own.pop(name) for name in HINTS if name in own}
        if isinstance(shared.get("coordinates"), str) and shared["coordinates"] == OWN:
            shared["coordinates"] = nodes_of(case.problem)
        M = case.preconditioner.made()
        # A `Krylov` would fix the preconditioner too, where `auto` is to choose one.
        method = None if case.solver.target == AUTO else partial(case.solver.constructor, **own)
        b = system.b_for(value_type(shared.get("dtype"), system.A.dtype))
        shared |= {"solver": method, "preconditioner": M, "device": case.device}
        solve = partial(auto.solve, system.A, b, system.x0, **shared)

        setups, solves = [], []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            with self._stopwatch.limit(case.time_limit + _WARM_UP_GRACE_SECONDS):
                if case.preconditioner.target == AUTO:  # later candidates have kernels of their own
                    solve()
                else:
                    solve(maxiter=_WARM_UP_STEPS)
            for _ in range(case.repeats):
                with _undisturbed(), self._stopwatch.limit(case.time_limit):
                    result = solve()
                setups.append(result.setup_seconds)
                solves.append(result.solve_seconds)
                # It may have ended between two looks of the stopwatch.
                if (
                    is_late := min(self._stopwatch.seconds, setups[-1] + solves[-1])
                    > case.time_limit
                ):
                    break
        fields = records.result_fields(result, system.error_in(result.x)) | {
            "setup_seconds": statistics.median(setups),
            "solve_seconds": statistics.median(solves),
            "all_setup_seconds": setups,
            "all_solve_seconds": solves,
        }
        if is_late:
            history = result.history.tolist()
            fields |= records.overrun_fields(case.time_limit, setups[-1], solves[-1], history)
        return fields


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A collection of the compiler's many objects takes longer than a small solve."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        gc.enable()
