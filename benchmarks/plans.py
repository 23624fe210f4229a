"""Triangular plans on a GPU, for the lower triangle of each system, beside bare SpSV."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg
from benchmarks import systems
from benchmarks.timing import median_seconds
from krylovgpu.backends.arrays import Csr

COLUMNS = 16


def measure(matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name in systems.DEFINITE:
        yield {"system": name, **_compare(sp.tril(matrices[name], format="csr"))}


def _compare(triangle: Any) -> dict[str, Any]:
    import cupy

    from krylovgpu.backends.cuda.cusparse.triangular import CusparseTriangle

    T, b = systems.resident("cuda", triangle)
    block = cupy.asarray(np.random.default_rng(2).standard_normal((len(b), COLUMNS)))
    setup_seconds, plan = _warm(partial(kg.TriangularPlan, T))
    update_seconds, _ = _warm(partial(plan.update, T))
    solve_seconds, y = _warm(partial(plan.solve, b))
    block_seconds, solutions = _warm(partial(plan.solve, block))

    bare, x = CusparseTriangle(Csr(T.indptr, T.indices, T.data), True, False), cupy.empty_like(b)
    bare_seconds, _ = _warm(partial(bare.solve, b, x))
    inner = plan._solves[plan.dtype].solver
    queued = [_warm(partial(_ten_times, solver, b, x))[0] / 10 for solver in (inner, bare)]
    answers = [(y, b), (x, b), (solutions, block)]
    return {
        "levels": plan.levels,
        "setup_seconds": setup_seconds,
        "update_seconds": update_seconds,
        "solve_seconds": solve_seconds,
        "block_seconds": block_seconds,
        "spsv_seconds": bare_seconds,
        "queued_seconds": queued[0],
        "queued_spsv_seconds": queued[1],
        "residual": max(systems.true_residual(T, *answer) for answer in answers),
    }


def _ten_times(solver: Any, b: Any, x: Any) -> None:
    """As inside a Krylov solver, with nothing waiting in between."""
    for _ in range(10):
        solver.solve(b, x)


def _warm(work: Callable[[], Any]) -> tuple[float, Any]:
    work()
    return median_seconds("cuda", work)
