"""The rounds of a soak. Each builds something, solves, updates, solves again and lets go of it."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg
from benchmarks.systems import right_hand_side, true_residual

Round = Callable[[], float]  # returns its worst true residual

_METHODS = [kg.CG, kg.MINRES, kg.BiCGStab, kg.GMRES, partial(kg.GMRES, flexible=True)]
_PRECONDITIONERS = [
    None,
    kg.Jacobi(),
    kg.BlockJacobi(4),
    kg.Tridiagonal(),
    kg.IC0(ordering="natural"),
    kg.IC0(ordering="multicolor"),
    kg.ILU0(ordering="rcm"),
    kg.ILU0(matching=True),
    kg.BlockIC0(2, ordering="multicolor"),
    kg.BlockILU0(2),
    kg.ILUT(),
    kg.AMG(coarse_rows=20),
    lambda r: r / 4,
]
# A GMRES basis of this many rows and vectors exceeds the address space, so no system grants it.
_TOO_MANY_ROWS = 4_300_000


def cycle(device: str, side: int) -> list[Round]:
    """One round of each kind, in a fixed random order. A few have ``side³`` rows."""
    small, large = kg.gallery.diffusion((6, 6)), kg.gallery.diffusion((side,) * 3)
    by_default = [kg.Jacobi(), kg.IC0(), kg.AMG()]
    for_blocks = [kg.Jacobi(), kg.IC0(ordering="multicolor"), kg.AMG(coarse_rows=20)]
    failures = [_zero_pivot, _bad_input, _refused_updates, _no_convergence, _raising_callback]
    rounds = [
        *(partial(_solver, method, M, small) for method in _METHODS for M in _PRECONDITIONERS),
        *(partial(_solver, kg.CG, M, large) for M in by_default),
        partial(_solver, kg.BiCGStab, kg.ILU0(), large),
        partial(_solver, kg.GMRES, kg.AMG(), large),
        *(partial(_block, method, M, small) for method in (kg.CG, kg.BiCGStab) for M in for_blocks),
        *(partial(_plan, how, transpose, small) for how in _ways(device) for transpose in "NT"),
        partial(_solver, kg.GMRES, kg.LU(), small),
        partial(_solver, kg.GMRES, kg.FieldSplit(np.arange(36) // 18), small),
        partial(_solver, kg.BiCGStab, kg.CPR(2), small),
        partial(_built_apart, small),
        partial(_singular, kg.gallery.neumann((6, 6))),
        partial(_unaided, small),
        *(partial(_failing, fail, M, small) for fail in failures for M in for_blocks[1:]),
        partial(_failing, _out_of_memory, kg.IC0(), small),
    ]
    random.Random(0).shuffle(rounds)
    return [partial(each, device) for each in rounds]


def _ways(device: str) -> list[str]:
    return ["native"] if device == "cpu" else ["native", "cusparse"]


def _before_and_after_update(solver: Any, A: Any, b: Any) -> float:
    before = true_residual(A, solver.solve(b).x, b)
    solver.update(doubled := 2 * A)
    return max(before, true_residual(doubled, solver.solve(b).x, b))


def _solver(method: Any, M: Any, A: Any, device: str) -> float:
    solver = method(A, preconditioner=M, device=device)
    return _before_and_after_update(solver, A, right_hand_side(A.shape[0]))


def _block(method: Any, M: Any, A: Any, device: str) -> float:
    block = right_hand_side(3 * A.shape[0]).reshape(-1, 3)
    return _before_and_after_update(method(A, preconditioner=M, device=device), A, block)


def _plan(how: str, transpose: str, A: Any, device: str) -> float:
    L, block = sp.tril(A, format="csr"), right_hand_side(3 * A.shape[0]).reshape(-1, 3)
    plan = kg.TriangularPlan(L, transpose=transpose, method=how, device=device)
    applied = L if transpose == "N" else L.T
    before = true_residual(applied, plan.solve(block[:, 0]), block[:, 0])
    plan.update(2 * L)
    return max(before, true_residual(2 * applied, plan.solve(block), block))


def _built_apart(A: Any, device: str) -> float:
    parts = [M.build(A, device) for M in (kg.IC0(ordering="multicolor"), kg.AMG(coarse_rows=20))]
    for part in parts:
        part.update(2 * A)
        part.rmatvec(part @ right_hand_side(A.shape[0]))
    return _solver(kg.MINRES, kg.BlockDiagonal(parts), sp.block_diag([A, A], "csr"), device)


def _singular(A: Any, device: str) -> float:
    solver = kg.CG(A, preconditioner=kg.Jacobi(), nullspace="constant", device=device)
    return _before_and_after_update(solver, A, A @ right_hand_side(A.shape[0]))


def _unaided(A: Any, device: str) -> float:
    swapped, b = A[::-1], right_hand_side(A.shape[0])
    return true_residual(swapped, kg.solve(swapped, b, device=device).x, b)


def _failing(fail: Callable[[kg.CG, Any, Any], None], M: Any, A: Any, device: str) -> float:
    """The solver must work on after the failure."""
    solver, b = kg.CG(A, preconditioner=M, device=device), right_hand_side(A.shape[0])
    fail(solver, A, b)
    return _before_and_after_update(solver, A, b)


@contextmanager
def _raises(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise RuntimeError(f"a round that should end in {kind.__name__} did not")


def _zero_pivot(solver: kg.CG, A: Any, b: Any) -> None:
    with _raises(kg.ZeroPivotError):
        kg.GMRES(np.ones((3, 3)), preconditioner=kg.ILU0(), device=solver.device)


def _bad_input(solver: kg.CG, A: Any, b: Any) -> None:
    with _raises(kg.InputError):
        solver.solve(b * np.nan)
    with _raises(kg.InputError):
        kg.CG(sp.tril(A), device=solver.device)


def _refused_updates(solver: kg.CG, A: Any, b: Any) -> None:
    with _raises(kg.InputError):
        solver.update(A @ A)
    with _raises(kg.ZeroPivotError):
        solver.update(0 * A)


def _no_convergence(solver: kg.CG, A: Any, b: Any) -> None:
    if solver.solve(b, maxiter=1).converged:
        raise RuntimeError("a round that should not converge did")


def _raising_callback(solver: kg.CG, A: Any, b: Any) -> None:
    with _raises(ZeroDivisionError):
        solver.solve(b, callback=lambda step: step.x.size / 0)


def _out_of_memory(solver: kg.CG, A: Any, b: Any) -> None:
    """Midway through a set-up, which by then holds the matrix and the preconditioner."""
    identity = sp.eye_array(_TOO_MANY_ROWS, format="csr")
    with _raises(kg.DeviceError):
        kg.GMRES(identity, restart=_TOO_MANY_ROWS, preconditioner=kg.Jacobi(), device=solver.device)
