"""Whole solves, beside the peer."""

from collections.abc import Iterator
from typing import Any

from benchmarks import systems
from benchmarks.peers import Peer
from benchmarks.timing import median_seconds
from krylovgpu import preconditioners, solvers

_DEFINITE = ["d7-32", "d7-64", "d7-160", "d5-1000", "d27-100", "cloud-1M"]
_CONVECTION = ["convection-32", "convection-128"]

# (system, solver, preconditioner), by suite and device.
CASES = {
    ("jacobi", "cuda"): [(name, "cg", "jacobi") for name in _DEFINITE]
    + [(name, solver, "jacobi") for solver in ("bicgstab", "gmres") for name in _CONVECTION],
    ("jacobi", "cpu"): [(name, "cg", "jacobi") for name in ("d7-64", "d7-100", "d5-1000")]
    + [("convection-32", solver, "jacobi") for solver in ("bicgstab", "gmres")],
    ("factors", "cuda"): [(name, "cg", "ic0") for name in ("d7-32", "d7-160", "d27-100")]
    + [(name, "bicgstab", "ilu0") for name in _CONVECTION],
}


def measure(suite: str, device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, solver, preconditioner in CASES[suite, device]:
        yield {"system": name, **_compare(device, matrices[name], solver, preconditioner)}


def _compare(device: str, matrix: Any, solver: str, preconditioner: str) -> dict[str, Any]:
    A = systems.to_device(device, matrix)
    b = systems.to_device(device, systems.right_hand_side(A.shape[0]))

    def set_up() -> solvers.Solver:
        options = preconditioners.BY_NAME[preconditioner]()
        return solvers.BY_NAME[solver](A, preconditioner=options, rtol=systems.RTOL, device=device)

    set_up().solve(b)
    setup_seconds, ours = median_seconds(device, set_up)
    solve_seconds, result = median_seconds(device, lambda: ours.solve(b))

    peer_iterations = Peer(device, A, solver, preconditioner).count_iterations(b)
    peer_setup_seconds, peer = median_seconds(
        device, lambda: Peer(device, A, solver, preconditioner)
    )
    peer_seconds, peer_x = median_seconds(device, lambda: peer.solve(b))
    return {
        "method": result.method,
        "rows": A.shape[0],
        "entries": int(A.nnz),
        "setup_seconds": setup_seconds,
        "solve_seconds": solve_seconds,
        "iterations": result.iterations,
        "residual": systems.true_residual(A, result.x, b),
        "peer": peer.name,
        "peer_setup_seconds": peer_setup_seconds,
        "peer_solve_seconds": peer_seconds,
        "peer_iterations": peer_iterations,
        "peer_residual": systems.true_residual(A, peer_x, b),
    }
