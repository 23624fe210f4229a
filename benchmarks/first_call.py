"""A new process that has a SciPy matrix, imports a solver and calls it twice. See `startup.py`."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

Solve = Callable[[Any, Any], Any]


def _krylovgpu(method: str, device: str, rtol: float) -> Solve:
    import krylovgpu as kg

    if method == "kg.solve":
        return lambda A, b: kg.solve(A, b, rtol=rtol, device=device).x
    solver, preconditioner = (getattr(kg, name.rstrip("()")) for name in method.split(" + "))
    set_up = partial(solver, preconditioner=preconditioner(), rtol=rtol, device=device)
    return lambda A, b: set_up(A).solve(b).x


def _scipy(rtol: float) -> Solve:
    from scipy.sparse import linalg

    return partial(_jacobi_cg, linalg, rtol)


def cupy_jacobi_cg(rtol: float) -> Solve:
    """From and to the host."""
    import cupy
    from cupyx.scipy.sparse import csr_matrix, linalg

    return lambda A, b: _jacobi_cg(linalg, rtol, csr_matrix(A), cupy.asarray(b)).get()


def _jacobi_cg(linalg: Any, rtol: float, A: Any, b: Any) -> Any:
    inverse = 1 / A.diagonal()
    M = linalg.LinearOperator(A.shape, lambda r: inverse * r, dtype=A.dtype)
    return linalg.cg(A, b, M=M, rtol=rtol)[0]


def main(file: str, method: str, device: str) -> None:
    with np.load(file) as saved:
        A = sp.csr_array((saved["data"], saved["indices"], saved["indptr"]))
        b, rtol = saved["b"], float(saved["rtol"])
    began = time.perf_counter()
    if method == "peer":
        solve = _scipy(rtol) if device == "cpu" else cupy_jacobi_cg(rtol)
    else:
        solve = _krylovgpu(method, device, rtol)
    figures = {"import_seconds": time.perf_counter() - began}
    for call in ("first", "second"):
        began = time.perf_counter()
        x = solve(A, b)
        figures[f"{call}_call_seconds"] = time.perf_counter() - began
    print(json.dumps(figures | {"residual": np.linalg.norm(b - A @ x) / np.linalg.norm(b)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
