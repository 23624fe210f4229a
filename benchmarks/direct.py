"""`LU()` beside SciPy's `splu` at its best ordering, from the matrix to the solution."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import formatting, systems
from benchmarks.formatting import Row
from benchmarks.timing import median_seconds

SYSTEMS = ["d5-250", "d7-24", "convection-24", "elasticity-12", "stokes-64"]


def measure(device: str, matrices: dict[str, Any]) -> Iterator[Row]:
    for name in SYSTEMS:
        A, b = systems.resident(device, matrices[name])
        set_up = partial(kg.GMRES, A, preconditioner=kg.LU(), rtol=systems.RTOL, device=device)
        set_up().solve(b)
        setup_seconds, solver = median_seconds(device, set_up)
        solve_seconds, result = median_seconds(device, partial(solver.solve, b))
        yield {
            "system": name,
            "setup_seconds": setup_seconds,
            "solve_seconds": solve_seconds,
            "iterations": result.iterations,
            "residual": systems.true_residual(A, result.x, b),
            "peer": superlu(*systems.resident("cpu", matrices[name])),
        }


def superlu(
    A: Any, b: Any, orderings: Sequence[str] = ("COLAMD", "MMD_ATA", "MMD_AT_PLUS_A")
) -> Row:
    """The last ordering gets the settings that suit it, without which it can take minutes."""
    from scipy.sparse.linalg import splu

    runs, columns = [], A.tocsc()
    for ordering in orderings:
        symmetric = {"diag_pivot_thresh": 1e-5, "options": {"SymmetricMode": True}}
        factorize = partial(splu, columns, ordering, **symmetric if "PLUS" in ordering else {})
        setup_seconds, lu = median_seconds("cpu", factorize)
        solve_seconds, x = median_seconds("cpu", partial(lu.solve, b))
        times = {"setup_seconds": setup_seconds, "solve_seconds": solve_seconds, "iterations": 1}
        runs.append({"ordering": ordering, **times, "residual": systems.true_residual(A, x, b)})
    return min(runs, key=_total)


def _total(run: Row) -> float:
    return run["setup_seconds"] + run["solve_seconds"]


def cells(row: Row) -> dict[str, str]:
    return {
        "System": row["system"],
        "`GMRES + LU()`": formatting.timing(row),
        "`splu`": formatting.timing(row["peer"]),
        "Its ordering": row["peer"]["ordering"],
        "Our time over its": f"{_total(row) / _total(row['peer']):.2f}",
    }
