"""AMG: whole solves beside PyAMG or AmgX, iteration counts as problems grow, and peak memory."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import krylovgpu as kg
from benchmarks import memory, systems
from benchmarks.timing import median_seconds

HARD = ["elasticity-41", "anisotropic-59", "jumps-59", "neumann-59"]
SYSTEMS = {
    "cuda": [*systems.DEFINITE, *HARD, "convection-128"],
    "cpu": ["d7-64", "d5-1000"],
}
# Each family at two sizes, the second with 16 times the unknowns.
FAMILIES = [
    ("d7-64", "d7-160"),
    ("d5-250", "d5-1000"),
    ("d27-40", "d27-100"),
    ("cloud-62k", "cloud-1M"),
]

# AmgX must be built from source. These were recorded apart, on an H100 80GB HBM3 with CUDA 13.0:
# version 2.5, aggregation, PCG with a V(1,1) Jacobi cycle, the better of its size-2 and size-8
# selectors, best of three. Set-up and solve in milliseconds, and iterations.
AMGX = {
    "d7-32": (7.0, 10.6, 30),
    "d7-64": (8.7, 18.8, 45),
    "d7-160": (20, 106, 77),
    "d5-1000": (10.5, 96, 180),
    "d27-100": (18, 42, 49),
    "cloud-1M": (14, 39, 58),
}


def measure(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name in SYSTEMS[device]:
        A, b = systems.resident(device, matrices[name])
        if name.startswith("convection"):
            for method in (kg.BiCGStab, kg.GMRES):
                label = f"{name}, {method.__name__}"
                yield {"system": label, **_ours(device, name, A, b, method), "peer": None}
            continue
        row = {"system": name, **_ours(device, name, A, b)}
        yield row | {"peer": _pyamg(A, b) if device == "cpu" else _amgx(name)}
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
    set_up().solve(b)
    peak_bytes = memory.peak(device, set_up)[0] if device == "cuda" else None
    setup_seconds, solver = median_seconds(device, set_up)
    solver.update(A)
    update_seconds, _ = median_seconds(device, partial(solver.update, A))
    solve_seconds, result = median_seconds(device, partial(solver.solve, b))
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


def _amgx(name: str) -> dict[str, Any] | None:
    if name not in AMGX:
        return None
    setup, solve, iterations = AMGX[name]
    return {
        "name": "AmgX (recorded)",
        "setup_seconds": setup / 1e3,
        "solve_seconds": solve / 1e3,
        "iterations": iterations,
        "residual": systems.RTOL,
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
