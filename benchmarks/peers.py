"""The same methods as a careful user of CuPy, SciPy or PETSc would run them."""

import itertools
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import systems
from benchmarks.timing import median_seconds

RESTART = 30


def library_peer(device: str, matrix: Any, solver: str, preconditioner: str) -> dict[str, Any]:
    """CuPy's solver on a GPU and SciPy's on the CPU."""
    library = import_module(f"{'scipy' if device == 'cpu' else 'cupyx.scipy'}.sparse.linalg")
    A, b = systems.resident(device, matrix)
    set_up = _recipe(device, matrix, A, preconditioner)
    set_up()
    setup_seconds, apply = median_seconds(device, set_up)
    M = library.LinearOperator(A.shape, apply, dtype=A.dtype)
    solve = partial(getattr(library, solver), A, b, M=M, rtol=systems.RTOL)
    counting, calls, steps_per_call = {}, itertools.count(), 1
    if solver == "gmres":
        solve, counting = partial(solve, restart=RESTART), {"callback_type": "pr_norm"}
        steps_per_call = 1 if device == "cpu" else RESTART  # CuPy reports at restarts
    solve(callback=lambda _: next(calls), **counting)
    solve_seconds, (x, _) = median_seconds(device, solve)
    return {
        "name": "SciPy" if device == "cpu" else "CuPy" if preconditioner == "jacobi" else "Stock",
        "setup_seconds": setup_seconds,
        "solve_seconds": solve_seconds,
        "iterations": next(calls) * steps_per_call,
        "residual": systems.true_residual(A, x, b),
    }


def _recipe(device: str, matrix: Any, A: Any, preconditioner: str) -> Callable[[], Any]:
    if preconditioner == "jacobi":
        return partial(_jacobi, A)
    from benchmarks import stock

    if preconditioner != "block_ilu0":
        return partial(stock.scalar_recipe, A, preconditioner)
    bsr = matrix.tobsr((3, 3))
    bsr.sort_indices()
    arrays = (systems.to_device(device, array) for array in (bsr.indptr, bsr.indices, bsr.data))
    return partial(stock.block_recipe, *arrays)


def _jacobi(A: Any) -> Callable[[Any], Any]:
    inverse = 1 / A.diagonal()
    return lambda r: inverse * r


def petsc_peer(environment: Path, A: Any, preconditioner: str, repeats: int) -> dict[str, Any]:
    """CG on two ranks, from an environment that holds petsc4py."""
    script = Path(__file__).with_name("petsc_ranks.py")
    launch = [environment / "bin" / "mpiexec", "-n", "2", environment / "bin" / "python", script]
    figures = run_on_ranks(launch, in_slices(A, 2), preconditioner, str(repeats))
    return {"name": f"PETSc {figures['version']}", **figures}


def in_slices(A: Any, ranks: int, b: Any = None, size: int = 1) -> dict[str, Any]:
    """The arrays of a system of which each rank takes as many consecutive nodes of that size."""
    n = A.shape[0]
    return {
        **{name: getattr(A, name) for name in ("indptr", "indices", "data")},
        "b": systems.right_hand_side(n) if b is None else b,
        "starts": np.arange(ranks + 1) * (n // size) // ranks * size,
        "symmetric": True,
        "rtol": systems.RTOL,
    }


def run_on_ranks(launch: list[Any], arrays: dict[str, Any], *arguments: str) -> dict[str, Any]:
    """The figures that `petsc_ranks.py` or `our_ranks.py` prints, and its true residual."""
    A = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]))
    with tempfile.TemporaryDirectory() as folder:
        system, solution = Path(folder, "system.npz"), Path(folder, "solution.npy")
        np.savez(system, **arrays)
        one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
        printed = subprocess.check_output([*launch, system, solution, *arguments], env=one_thread)
        residual = systems.true_residual(A, np.load(solution), arrays["b"])
    return {**json.loads(printed), "residual": residual}
