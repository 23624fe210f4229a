"""`kg.solve` on the applications, with and without hints, beside the best method by hand."""

import math
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import krylovgpu as kg
from benchmarks import direct, systems
from benchmarks.contest import cases
from benchmarks.contest.cases import Case
from benchmarks.formatting import Row, milliseconds, without_options
from benchmarks.timing import seconds_of

_MOST_STEPS, _ROUNDS, _ENOUGH_SECONDS = 3000, 5, {"cuda": 0.5, "cpu": 3.0}
_OUT_OF_THE_RUNNING = 1.5  # times the best: such a method is timed only once

Hints = dict[str, Any]


def measure(device: str, names: Sequence[str] | None, cache: Path | None) -> Iterator[Row]:
    names = [name for name in names or cases.APPLICATIONS if name in cases.APPLICATIONS]
    with tempfile.TemporaryDirectory() as folder:
        for case in cases.prepare(names, cache or Path(folder), device == "cuda"):
            with warnings.catch_warnings(action="ignore", category=kg.ConvergenceWarning):
                row = _compared(device, case)
            yield row


def cells(row: Row) -> dict[str, str]:
    def time(run: Row | None) -> str:
        return milliseconds(run["seconds"]) if run else ""

    def ratio(run: Row | None, best: Row | None) -> str:
        return f"{run['seconds'] / best['seconds']:.2f}" if run and best else ""

    hinted, plain, superlu = row["with_hints"], row["without_hints"], row.get("superlu")
    best = min(filter(None, [row["best"], superlu]), key=lambda run: run["seconds"])
    return {
        "System": row["system"],
        "Chosen": _short(row["method"]),
        "With hints": time(hinted),
        "Best by hand": _short(row["best"]["method"]),
        "Its time": time(row["best"]),
        **({"`splu`": time(superlu)} if "superlu" in row else {}),
        "Ratio": ratio(hinted, best),
        "No hints": time(plain),
        "Ratio to the best with none": ratio(plain, row["best_without_hints"]),
    }


def _compared(device: str, case: Case) -> Row:
    problem = case.load()
    A, b = (systems.to_device(device, problem[name]) for name in ("A", "b"))
    hints, settings = _hints(device, problem), {"rtol": case.rtol, "device": device}
    ours = {"with": partial(kg.solve, A, b, **hints, **settings)}
    if hints:
        ours["without"] = partial(kg.solve, A, b, **settings)

    def by_hand(method: Any, make: Callable[[], Any], maxiter: int = _MOST_STEPS) -> kg.Result:
        return method(A, preconditioner=make(), maxiter=maxiter, **settings).solve(b)

    plain, hinted = _by_hand(case.name, hints)
    calls = ours | {k: partial(by_hand, *pair) for k, pair in enumerate(plain + hinted)}
    runs = _in_turns(device, calls, A, b, case.rtol)
    solved = [k for k in range(len(plain + hinted)) if runs[k]["residual"] <= case.rtol]

    def best(among: list[int]) -> Row | None:
        return min((runs[k] for k in among), key=lambda run: run["seconds"], default=None)

    row = {"system": case.name, "tolerance": case.rtol, "method": runs["with"]["method"]}
    row |= {"residual": max(runs[name]["residual"] for name in ours)}
    row |= {"with_hints": runs["with"], "without_hints": runs.get("without")}
    row |= {"best": best(solved), "best_without_hints": best([k for k in solved if k < len(plain)])}
    if device == "cpu":
        row["superlu"] = None
        if case.name in cases.FLAT:
            run = direct.superlu(A, b, ["MMD_AT_PLUS_A"])
            row["superlu"] = {"seconds": run["setup_seconds"] + run["solve_seconds"]}
    return row | {"by_hand": [runs[k] for k in runs if k not in ours]}


def _in_turns(device: str, calls: dict[Any, Any], A: Any, b: Any, rtol: float) -> dict[Any, Row]:
    """Whole calls, taking turns so that a drift in speed favours none."""
    times: dict[Any, list[float]] = {key: [] for key in calls}
    runs, least = {}, math.inf
    for key, call in calls.items():
        call() if isinstance(key, str) else call(maxiter=3)
    for _ in range(_ROUNDS):
        for key, call in calls.items():
            is_beaten = not isinstance(key, str) and min(times[key], default=0) > least
            if is_beaten or sum(times[key]) > _ENOUGH_SECONDS[device]:
                continue
            seconds, result = seconds_of(device, call)
            times[key].append(seconds)
            runs[key] = {
                "method": result.method,
                "seconds": statistics.median(times[key]),
                "iterations": result.iterations,
                "residual": systems.true_residual(A, result.x, b),
                "candidates": [note for note in result.notes if note.startswith("candidate ")],
            }
        solved = [k for k in runs if not isinstance(k, str) and runs[k]["residual"] <= rtol]
        # The best method with no hints stays in the running too.
        least = _OUT_OF_THE_RUNNING * max(
            min((runs[k]["seconds"] for k in solved), default=math.inf),
            runs.get("without", runs["with"])["seconds"],
        )
    return runs


def _hints(device: str, problem: dict[str, Any]) -> Hints:
    hints = {"coordinates": problem["coordinates"]}
    if problem["fields"]:
        hints["fields"] = np.repeat(range(len(problem["fields"])), problem["fields"])
    else:
        hints["gradient"] = problem["auxiliary"]
    hints = {k: systems.to_device(device, v) for k, v in hints.items() if v is not None}
    return hints | ({"block_size": problem["block_size"]} if problem["block_size"] > 1 else {})


def _by_hand(name: str, hints: Hints) -> tuple[list[Any], list[Any]]:
    """Solvers, each with a function that gives its preconditioner: with no hints, and with."""
    general = kg.BiCGStab, kg.GMRES
    if "fields" in hints:
        methods = (*general, kg.MINRES) if name == "stokes" else general
        return [(method, kg.FieldSplit) for method in methods], []
    if kind := {"cavity": kg.AMG, "two-phase": kg.CPR, "helmholtz": kg.ShiftedLaplacian}.get(name):
        return [(method, kind) for method in general], []
    if "gradient" in hints:
        return [(kg.CG, kg.Jacobi)], [(kg.CG, lambda: kg.AMS(**hints))]
    if "coordinates" in hints:
        with_modes = kg.CG, lambda: kg.AMG(kg.rigid_body_modes(hints["coordinates"]))
        return [(kg.CG, kg.AMG)], [with_modes]
    return [(kg.CG, kind) for kind in (kg.AMG, kg.IC0, kg.Jacobi)], []


def _short(method: str) -> str:
    return without_options(method) + (" with modes" if "near_nullspace" in method else "")
