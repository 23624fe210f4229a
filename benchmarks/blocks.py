"""Sixteen right-hand sides in one call, beside sixteen calls."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import systems
from benchmarks.timing import median_seconds
from krylovgpu import preconditioners, solvers

COLUMNS = 16
# (system, solver, preconditioner), by device.
CASES = {
    "cuda": [
        ("d27-100", "cg", "jacobi"),
        ("d27-100", "cg", "ic0"),
        ("d27-100", "cg", "amg"),
        ("d7-32", "cg", "jacobi"),
        ("convection-32", "bicgstab", "ilu0"),
    ],
    "cpu": [("d27-40", "cg", "jacobi"), ("d27-40", "cg", "ic0"), ("d27-40", "cg", "amg")],
}


def measure(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, method, preconditioner in CASES[device]:
        A = systems.to_device(device, matrices[name])
        block = np.random.default_rng(1).standard_normal((A.shape[0], COLUMNS))
        B = systems.to_device(device, block)
        columns = list(B.T.copy())
        options = preconditioners.BY_NAME[preconditioner]()
        solver = solvers.BY_NAME[method](A, preconditioner=options, device=device)
        solver.solve(B, rtol=0.1)
        together, result = median_seconds(device, partial(solver.solve, B))
        apart, _ = median_seconds(device, partial(_one_by_one, solver, columns))
        yield {
            "system": name,
            "method": result.method,
            "together_seconds": together,
            "apart_seconds": apart,
            "residual": max(
                systems.true_residual(A, column.x.copy(), b)
                for column, b in zip(result.columns, columns, strict=True)
            ),
        }


def _one_by_one(solver: solvers.Solver, columns: list[Any]) -> None:
    for b in columns:
        solver.solve(b)


def cells(row: dict[str, Any]) -> dict[str, str]:
    together, apart = row["together_seconds"], row["apart_seconds"]
    return {
        "System": row["system"],
        "Method": f"`{row['method']}`",
        "One call": f"{together * 1e3:,.1f}",
        f"{COLUMNS} calls": f"{apart * 1e3:,.1f}",
        "Speed-up": f"{apart / together:.2f}×",
    }
