"""What ten times the unknowns cost in peak memory and in time per step."""

import math
import statistics
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import memory, systems
from benchmarks.timing import seconds_of

# 1.0 and 10.1 million rows. At the smaller, a step already reads twice a 50 MB cache.
_SIDES = (100, 216)
_METHODS = [
    (kg.CG, kg.Jacobi()),
    (kg.CG, kg.IC0()),
    (kg.CG, kg.AMG()),
    (kg.BiCGStab, kg.ILU0()),
    (kg.GMRES, kg.Jacobi()),
]
# Whole cycles of GMRES, and enough steps to outweigh what a call costs by itself.
_MOST_STEPS = {"cuda": 300, "cpu": 60}
_TURNS = 3


def measure(device: str) -> Iterator[dict[str, Any]]:
    posed = [_poisson(device, side) for side in _SIDES]
    for method, M in _METHODS:
        with warnings.catch_warnings(action="ignore", category=kg.ConvergenceWarning):
            sizes = _at_each_size(device, partial(method, preconditioner=M), posed)
        yield {
            "method": f"{method.__name__} + {M}",
            "sizes": sizes,
            "residual": max(size["residual"] for size in sizes),
            "tolerance": 1.0,  # most solves are cut short
        }


def _poisson(device: str, side: int) -> tuple[Any, Any]:
    A = kg.gallery.poisson((side,) * 3) if device == "cpu" else systems.poisson_on_gpu(side)
    return A, systems.to_device(device, systems.right_hand_side(side**3))


def _at_each_size(device: str, method: Any, posed: list[tuple[Any, Any]]) -> list[dict[str, Any]]:
    def set_up_and_solve(A: Any, b: Any) -> tuple[Any, kg.Result]:
        solver = method(A, rtol=systems.RTOL, maxiter=_MOST_STEPS[device], device=device)
        return solver, solver.solve(b)

    set_up_and_solve(*posed[0])  # the compiler's memory is not the solver's
    sizes, solves = [], []
    for A, b in posed:
        peak_bytes, (solver, result) = memory.peak(device, partial(set_up_and_solve, A, b))
        sizes.append({"peak_bytes": peak_bytes, **_checked(A, b, result)})
        solves.append(partial(solver.solve, b))
    # The sizes take turns, so that a drift in speed favours neither.
    turns = [[seconds_of(device, solve)[0] for solve in solves] for _ in range(_TURNS)]
    for size, times in zip(sizes, zip(*turns, strict=True), strict=True):
        size["step_seconds"] = statistics.median(times) / size["iterations"]
    return sizes


def _checked(A: Any, b: Any, result: kg.Result) -> dict[str, Any]:
    residual = systems.true_residual(A, result.x, b)
    if not math.isclose(residual, result.residual, rel_tol=1e-3):
        raise RuntimeError(f"the true residual is {residual:.3e}, against {result}")
    return {
        "rows": A.shape[0],
        "method": result.method,
        "iterations": result.iterations,
        "residual": residual,
    }


def cells(row: dict[str, Any]) -> dict[str, str]:
    small, large = row["sizes"]

    def growth(key: str, unit: float, form: str) -> str:
        few, many = small[key] / unit, large[key] / unit
        return f"{few:{form}} to {many:{form}} ({many / few:.1f}×)"

    return {
        "Method": f"`{row['method']}`",
        "Million rows": growth("rows", 1e6, ".1f"),
        "Peak memory, MB": growth("peak_bytes", 1e6, ",.0f"),
        "ms a step": growth(
            "step_seconds", 1e-3, ",.3f" if small["step_seconds"] < 1e-3 else ",.1f"
        ),
        "Steps": f"{small['iterations']}; {large['iterations']}",
        "Residual": f"{small['residual']:.0e}; {large['residual']:.0e}",
    }
