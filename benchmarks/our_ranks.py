"""Time krylovgpu on the MPI ranks that it is started on; the twin of `petsc_ranks.py`.

    mpiexec -n 2 python -m benchmarks.our_ranks SYSTEM.npz X.npy PRECONDITIONER DEVICE REPEATS

Making the `DistributedMatrix` is not timed, as assembling PETSc's matrix is not.
"""

import json
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

import krylovgpu as kg
from benchmarks import systems
from krylovgpu.distributed import DistributedMatrix, gather_vector

_WORLD = MPI.COMM_WORLD


def load(path: str, name: str, device: str) -> tuple[Any, Any, Callable[[Any], Any]]:
    """This rank's rows of the matrix and of the right-hand side, and what sets a solver up."""
    with np.load(path) as system:
        A = sp.csr_array((system["data"], system["indices"], system["indptr"]))
        own = slice(*system["starts"][_WORLD.rank : _WORLD.rank + 2])
        modes = kg.rigid_body_modes(system["coordinates"])[own] if "coordinates" in system else None
        options = {"amg": kg.AMG(modes), "per_rank": kg.AMG(modes, per_rank=True)}.get(name, name)
        method = "cg" if system["symmetric"] else "bicgstab"
        solver = kg.Krylov(method, options, rtol=float(system["rtol"]), norm="unscaled")
        rows, b = (systems.to_device(device, each[own].copy()) for each in (A, system["b"]))
    return rows, b, partial(solver.build, device=device)


def time_at_barrier() -> float:
    _WORLD.barrier()
    return time.perf_counter()


def run(A: DistributedMatrix, b: Any, set_up: Callable[[Any], Any]) -> tuple[float, float, Any]:
    began = time_at_barrier()
    solver = set_up(A)
    ready = time_at_barrier()
    result = solver.solve(b)
    return ready - began, time_at_barrier() - ready, result


def main(system_path: str, solution_path: str, name: str, device: str, repeats: str) -> None:
    rows, b, set_up = load(system_path, name, device)
    set_up(DistributedMatrix(rows)).solve(b, rtol=0.1)
    tracemalloc.start()
    A = DistributedMatrix(rows)
    set_up(A).solve(b, rtol=0.1)
    peak_bytes = _WORLD.allreduce(tracemalloc.get_traced_memory()[1], MPI.MAX)
    tracemalloc.stop()
    setups, solves, results = zip(*(run(A, b, set_up) for _ in range(int(repeats))), strict=True)
    x = gather_vector(results[0].x)
    if _WORLD.rank == 0:
        np.save(solution_path, x)
        figures = {
            "method": results[0].method,
            "setup_seconds": statistics.median(setups),
            "solve_seconds": statistics.median(solves),
            "iterations": results[0].iterations,
            "peak_bytes": peak_bytes,
        }
        print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
