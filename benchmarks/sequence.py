"""A time loop: starting from the last solution, beside `warm_start=10`."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import krylovgpu as kg
from benchmarks import systems
from benchmarks.formatting import Row, milliseconds
from benchmarks.timing import seconds_of

_STEPS, _STEP = 200, 0.002
_REFINEMENTS = {"cpu": [6, 8], "cuda": [9, 10]}
_ROUNDS = {"cpu": 3, "cuda": 2}


def measure(device: str) -> Iterator[Row]:
    """The loop of `examples/heat.py`, also with a conductivity that stays as it is."""
    for refinements in _REFINEMENTS[device]:
        arrays = [systems.to_device(device, each) for each in _assembled(refinements)]
        for updates in (False, True):
            runs = [
                [_loop(device, *arrays, updates, k) for k in (0, 10)]
                for _ in range(_ROUNDS[device])
            ]
            last, warm = (
                each[-1] | {"seconds": statistics.median_low(run["seconds"] for run in each)}
                for each in zip(*runs, strict=True)
            )
            row = {
                "system": f"{arrays[0].shape[0]:,} rows",
                "updates": updates,
                "method": warm["method"],
            }
            yield row | {"last": last, "warm": warm, "residual": warm["residual"]}


def cells(row: Row) -> dict[str, str]:
    last, warm = row["last"], row["warm"]
    return {
        "System": row["system"] + (", an `update` at each step" if row["updates"] else ""),
        "From the last solution": f"{milliseconds(last['seconds'])} ({last['iterations']:,})",
        "`warm_start=10`": f"{milliseconds(warm['seconds'])} ({warm['iterations']:,})",
        "Of the iterations": f"{warm['iterations'] / last['iterations']:.0%}",
        "Of the time": f"{warm['seconds'] / last['seconds']:.0%}",
    }


def _assembled(refinements: int) -> tuple[Any, Any, Any]:
    """The mass and stiffness matrices, and the nodes."""
    import skfem
    from skfem.models.poisson import laplace, mass

    basis = skfem.Basis(skfem.MeshTri().refined(refinements), skfem.ElementTriP1())
    free = basis.complement_dofs(basis.get_dofs())
    M, K = (form.assemble(basis)[free][:, free] for form in (mass, laplace))
    return M, K, basis.doflocs[:, free]


def _loop(device: str, M: Any, K: Any, points: Any, updates: bool, warm_start: int) -> Row:
    """Only the solves are timed, since an update takes the same time either way."""
    solver = kg.CG(M + _STEP / 2 * K, preconditioner=kg.AMG(), warm_start=warm_start)
    u, seconds, iterations = 0 * points[0], 0.0, 0
    for step in range(_STEPS):
        angle, half = 2 * np.pi * step / _STEPS, _STEP / 2 * (1 + updates * step / _STEPS)
        if updates:
            solver.update(M + half * K)
        x, y = points[0] - 0.5 - 0.3 * np.cos(angle), points[1] - 0.5 - 0.3 * np.sin(angle)
        b = M @ (u + _STEP * np.exp(-100 * (x**2 + y**2))) - half * (K @ u)
        took, result = seconds_of(device, partial(solver.solve, b, None if warm_start else u))
        u, seconds, iterations = result.x, seconds + took, iterations + result.iterations
    residual = systems.true_residual(M + half * K, u, b)
    return {
        "method": result.method,
        "seconds": seconds,
        "iterations": iterations,
        "residual": residual,
    }
