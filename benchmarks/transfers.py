"""Whole calls on a GPU, from SciPy and NumPy arrays to a NumPy `x`, beside CuPy's Jacobi-CG."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import systems
from benchmarks.first_call import cupy_jacobi_cg
from benchmarks.timing import median_seconds

SYSTEMS = ["d7-160", "d5-1000", "d27-100", "cloud-1M"]


def measure(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def jacobi_cg(A: Any, b: Any) -> Any:
        return kg.CG(A, preconditioner=kg.Jacobi(), rtol=systems.RTOL, device=device).solve(b).x

    def unaided(A: Any, b: Any) -> Any:
        return kg.solve(A, b, rtol=systems.RTOL, device=device).x

    solves = {"jacobi": jacobi_cg, "unaided": unaided, "peer": cupy_jacobi_cg(systems.RTOL)}
    for name in SYSTEMS:
        A = matrices[name]
        b = systems.right_hand_side(A.shape[0])
        runs = {key: _whole_call(device, solve, A, b) for key, solve in solves.items()}
        copies = partial(_copies_alone, device, A, b)
        copies()
        yield {
            "system": name,
            **runs,
            "copy_seconds": median_seconds(device, copies)[0],
            "residual": max(runs["jacobi"]["residual"], runs["unaided"]["residual"]),
        }


def _whole_call(device: str, solve: Callable[[Any, Any], Any], A: Any, b: Any) -> dict[str, float]:
    solve(A, b)
    seconds, x = median_seconds(device, partial(solve, A, b))
    return {"seconds": seconds, "residual": systems.true_residual(A, x, b)}


def _copies_alone(device: str, A: Any, b: Any) -> None:
    systems.to_device(device, A)
    systems.to_device(device, b).get()


def cells(row: dict[str, Any]) -> dict[str, str]:
    peer = row["peer"]

    def beside_peer(run: dict[str, float]) -> str:
        return f"{1e3 * run['seconds']:,.0f} ({peer['seconds'] / run['seconds']:.2f}×)"

    missed = "" if peer["residual"] <= systems.RTOL else f", residual only {peer['residual']:.1e}"
    return {
        "System": row["system"],
        "`kg.solve`": beside_peer(row["unaided"]),
        "`CG + Jacobi()`": beside_peer(row["jacobi"]),
        "CuPy's `cg` with Jacobi": f"{1e3 * peer['seconds']:,.0f}{missed}",
        "CuPy's copies alone": f"{1e3 * row['copy_seconds']:,.0f}",
    }
