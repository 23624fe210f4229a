"""AMG: beside PyAMG, on hard model problems, under GMRES, and as problems grow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import memory, systems
from benchmarks.timing import SECONDS_ENOUGH, median_seconds

HARD = ["elasticity-41", "anisotropic-59", "jumps-59", "neumann-59"]
SYSTEMS = {
    "cuda": [*HARD, "convection-128"],
    "cpu": ["d7-64", "d5-1000"],
}
# Each family at two sizes, the second with 16 times the unknowns.
FAMILIES = [
    ("d7-64", "d7-160"),
    ("d5-250", "d5-1000"),
    ("d27-40", "d27-100"),
    ("cloud-62k", "cloud-1M"),
]


def measure(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name in SYSTEMS[device]:
        A, b = systems.resident(device, matrices[name])
        if name.startswith("convection"):
            yield {"system": f"{name}, GMRES", **_ours(device, name, A, b, kg.GMRES), "peer": None}
            continue
        row = {"system": name, **_ours(device, name, A, b)}
        yield row | {"peer": _pyamg(A, b) if device == "cpu" else None}
    if device == "cuda":
        A = systems.poisson_on_gpu(300)
        b = systems.to_device(device, systems.right_hand_side(A.shape[0]))
        yield {"system": "7-point Poisson, 300³", **_ours(device, "", A, b), "peer": None}


def growth(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for names in FAMILIES:
        pairs = [systems.resident(device, matrices[name]) for name in names]
        results = [kg.CG(A, preconditioner=kg.AMG(), device=device).solve(b) for A, b in pairs]
        yield {
            "system": " to ".join(names),
            "iterations": [result.iterations for result in results],
            "residual": max(
                systems.true_residual(A, result.x, b)
                for (A, b), result in zip(pairs, results, strict=True)
            ),
        }


def _ours(device: str, name: str, A: Any, b: Any, method: Any = kg.CG) -> dict[str, Any]:
    modes = None
    if name.startswith("elasticity"):
        nodes = kg.gallery.elasticity_nodes((round((A.shape[0] / 3) ** (1 / 3)),) * 3)
        modes = systems.to_device(device, kg.rigid_body_modes(nodes))
    if name.startswith("neumann"):
        b = b - b.mean()
    set_up = partial(method, A, preconditioner=kg.AMG(modes), rtol=systems.RTOL, device=device)
    return timed(device, set_up, A, b)


def timed(
    device: str, set_up: Callable[[], Any], A: Any, b: Any, enough: float = SECONDS_ENOUGH
) -> dict[str, Any]:
    """The figures of the solver that `set_up` makes. Each is repeated for `enough` seconds."""
    set_up().solve(b)
    peak_bytes = memory.peak(device, set_up)[0] if device == "cuda" else None
    setup_seconds, solver = median_seconds(device, set_up, enough)
    solver.update(A)
    update_seconds, _ = median_seconds(device, partial(solver.update, A), enough)
    solve_seconds, result = median_seconds(device, partial(solver.solve, b), enough)
    return {
        "method": result.method,
        "rows": A.shape[0],
        "setup_seconds": setup_seconds,
        "update_seconds": update_seconds,
        "solve_seconds": solve_seconds,
        "iterations": result.iterations,
        "residual": systems.true_residual(A, result.x, b),
        "csr_bytes": systems.csr_bytes(A),
        "peak_bytes": peak_bytes,
    }


def _pyamg(A: Any, b: Any) -> dict[str, Any]:
    """Smoothed aggregation with its defaults, inside its own CG."""
    import pyamg

    setup_seconds, ml = median_seconds("cpu", partial(pyamg.smoothed_aggregation_solver, A))
    history: list[float] = []
    solve = partial(ml.solve, b, tol=systems.RTOL, accel="cg", residuals=history)
    solve_seconds, x = median_seconds("cpu", solve)
    return {
        "name": f"PyAMG {pyamg.__version__}",
        "setup_seconds": setup_seconds,
        "solve_seconds": solve_seconds,
        "iterations": len(history) - 1,
        "residual": systems.true_residual(A, x, b),
    }
