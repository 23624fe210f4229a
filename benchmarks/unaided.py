"""`kg.solve` with no options: on real matrices beside the peers, and beside hand-chosen methods."""

import csv
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.sparse import linalg

import krylovgpu as kg
from benchmarks import systems
from benchmarks.formatting import without_options
from benchmarks.timing import median_seconds, seconds_of

SYSTEMS = [*systems.DEFINITE, "convection-128"]
PEER_STEPS, _ENOUGH_SECONDS = 3000, 0.05
_ROUNDS = {"cpu": 3, "cuda": 7}
_OUT_OF_THE_RUNNING = 2.5  # times the best: such a method is timed only once


def real_systems(folder: Path) -> Iterator[tuple[str, Any, Any]]:
    """Each distinct system in the folder's index, with ``b = A x`` for a seeded normal `x`."""
    with open(folder / "index.csv", encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index) if row["kind"] != "graph"]
    for name, file in {row["collection_name"]: row["file"] for row in rows}.items():
        A = kg.read_matrix(folder / file)
        yield name.split("/")[1], A, A @ np.random.default_rng(0).standard_normal(A.shape[0])


def real(device: str, folder: Path) -> Iterator[dict[str, Any]]:
    """`folder` holds the matrices and their `index.csv`."""
    for name, matrix, right_side in real_systems(folder):
        A, b = (systems.to_device(device, operand) for operand in (matrix, right_side))
        kg.solve(A, b)
        seconds, result = median_seconds(device, partial(kg.solve, A, b), _ENOUGH_SECONDS)
        fills = [note.split()[1].rstrip(":") for note in result.notes if note.startswith("fill ")]
        yield {
            "system": name,
            "rows": A.shape[0],
            "candidate": sum(note.startswith("candidate ") for note in result.notes),
            "method": result.method,
            "fill": float(fills[0]) if fills else None,
            "iterations": result.iterations,
            "seconds": seconds,
            "residual": systems.true_residual(A, result.x, b),
            "peers": {k: _peer(solve, A, b) for k, solve in _PEERS.items() if device == "cpu"},
        }


def real_cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        "System": row["system"],
        "Rows": f"{row['rows']:,}",
        "Candidate": str(row["candidate"]),
        "Method": without_options(row["method"]),
        "Fill": "" if row["fill"] is None else f"{row['fill']:.1f}",
        "Steps": f"{row['iterations']:,}",
        "ms": _milliseconds(row["seconds"]),
        **{
            name: _milliseconds(peer["seconds"]) if peer["solved"] else "fails"
            for name, peer in row["peers"].items()
        },
    }


def against_hand_chosen(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Whole calls, set-up included, taking turns so that a drift in speed favours none."""
    for name in SYSTEMS:
        A, b = systems.resident(device, matrices[name])
        if name.startswith("convection"):
            pairs = [(kg.BiCGStab, M) for M in (kg.AMG(), kg.ILU0(), kg.Jacobi())]
            pairs.append((kg.GMRES, kg.AMG()))
        else:
            pairs = [(kg.CG, M) for M in (kg.AMG(), kg.IC0(), kg.Jacobi())]
        calls = [partial(kg.solve, A, b), *(partial(_by_hand, *pair, A, b) for pair in pairs)]
        results = [calls[0](), *(_warm_up(call) for call in calls[1:])]
        times: list[list[float]] = [[] for _ in calls]
        for _ in range(_ROUNDS[device]):
            for k, call in enumerate(calls):
                if not (k and times[k]) or min(times[k]) < _OUT_OF_THE_RUNNING * min(
                    map(min, times)
                ):
                    seconds, results[k] = seconds_of(device, call)
                    times[k].append(seconds)
        medians = [statistics.median(seconds) for seconds in times]
        best = min(range(1, len(calls)), key=medians.__getitem__)
        yield {
            "system": name,
            "method": results[0].method,
            "seconds": medians[0],
            "residual": systems.true_residual(A, results[0].x, b),
            "best_method": results[best].method,
            "best_seconds": medians[best],
            "by_hand": {r.method: s for r, s in zip(results[1:], medians[1:], strict=True)},
        }


def hand_chosen_cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        "System": row["system"],
        "`kg.solve` chose": without_options(row["method"]),
        "ms": _milliseconds(row["seconds"]),
        "Best by hand": without_options(row["best_method"]),
        "Its ms": _milliseconds(row["best_seconds"]),
        "Ratio": f"{row['seconds'] / row['best_seconds']:.2f}",
    }


def _by_hand(method: Any, M: Any, A: Any, b: Any, maxiter: int | None = None) -> kg.Result:
    return method(A, preconditioner=M, maxiter=maxiter).solve(b)


def _warm_up(call: Callable[..., kg.Result]) -> kg.Result:
    with warnings.catch_warnings(action="ignore", category=kg.ConvergenceWarning):
        return call(maxiter=3)


def _gmres(A: Any, b: Any, M: Any) -> Any:
    return linalg.gmres(A, b, rtol=systems.RTOL, restart=30, maxiter=PEER_STEPS // 30, M=M)[0]


def _gmres_with_spilu(A: Any, b: Any) -> Any:
    return _gmres(
        A, b, linalg.LinearOperator(A.shape, linalg.spilu(A.tocsc()).solve, dtype=A.dtype)
    )


def _pyamg(A: Any, b: Any) -> Any:
    """It stops on the preconditioned residual, so it gets a tighter tolerance."""
    return pyamg.solve(sp.csr_array(A, copy=True), b, tol=systems.RTOL / 100, verb=False)


def _splu(A: Any, b: Any) -> Any:
    return linalg.splu(A.tocsc()).solve(b)


_PEERS = {"`splu`": _splu, "GMRES with `spilu`": _gmres_with_spilu, "`pyamg.solve`": _pyamg}


def _peer(solve: Callable[[Any, Any], Any], A: Any, b: Any) -> dict[str, Any]:
    with warnings.catch_warnings(record=True), np.errstate(all="ignore"):
        try:
            seconds, x = median_seconds("cpu", partial(solve, A, b), _ENOUGH_SECONDS)
        except (RuntimeError, ValueError, TypeError) as error:
            return {"solved": False, "error": str(error)}
        return {"solved": systems.true_residual(A, x, b) <= systems.RTOL, "seconds": seconds}


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{0 if seconds >= 0.1 else 1}f}"
