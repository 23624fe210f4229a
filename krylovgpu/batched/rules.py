"""A `Krylov`, as the rules that the kernels for batches follow."""

from typing import Any

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import DType
from krylovgpu.backends.batch import WORK_VECTORS, Rules
from krylovgpu.batched.pattern import Pattern
from krylovgpu.errors import InputError
from krylovgpu.inputs.properties import asymmetry_tolerance, zero_pivot
from krylovgpu.preconditioners import Jacobi
from krylovgpu.solvers import BY_NAME, Krylov
from krylovgpu.solvers.driver import criteria, iteration, refinement
from krylovgpu.solvers.driver.limits import GUARD, Limits
from krylovgpu.solvers.driver.true_residual import MOST_ROUNDING, rounding_level
from krylovgpu.solvers.methods import bicgstab

_NAMES = {BY_NAME[name]: name for name in WORK_VECTORS}
_MOST_STEPS = 2**62
_SUPPORTED = "solve_batch takes CG, BiCGStab and GMRES, with Jacobi() or no preconditioner"
_DEFAULT, _WITHOUT_DIAGONAL = Krylov("bicgstab", Jacobi()), Krylov("gmres")


def checked_solver(solver: Any, pattern: Pattern) -> Krylov:
    missing = first_true(pattern.diagonal < 0)
    if solver is None:
        return _DEFAULT if missing is None else _WITHOUT_DIAGONAL
    if not isinstance(solver, Krylov):
        raise InputError(f"solver must be a kg.Krylov, such as kg.{_DEFAULT!r}, not {solver!r}")
    M = solver.preconditioner
    if solver.solver not in _NAMES or not (M is None or (type(M) is Jacobi and not M.absolute)):
        raise InputError(f"{_SUPPORTED}, not {solver!r}. For that, solve the systems in a loop.")
    if solver.nullspace is not None:
        raise InputError("solve_batch takes no nullspace; solve singular systems in a loop")
    if solver.warm_start:
        raise InputError("solve_batch keeps no solutions for warm_start; pass the last x as x0")
    if M is not None and missing is not None:
        raise zero_pivot("Jacobi", missing, "structural", "Use GMRES with no preconditioner.")
    return solver


def method_of(solver: Krylov) -> str:
    return _NAMES[solver.solver]


def label_of(solver: Krylov) -> str:
    """As in `Result.method`."""
    restart = f"(restart={int(solver.restart)})" if method_of(solver) == "gmres" else ""
    return solver.solver.__name__ + restart + (" + Jacobi()" if solver.preconditioner else "")


def rules_of(solver: Krylov, n: int, dtype: DType, given: DType) -> Rules:
    """For members of `n` rows, whose values are `given` in one type and solved in `dtype`."""
    limits = Limits.default_for(n).overridden(solver.rtol, None, solver.maxiter, solver.norm)
    eps, method = float(np.finfo(dtype).eps), method_of(solver)
    return Rules(
        rtol=limits.tolerance(1.0, dtype),
        atol=float(solver.atol),
        maxiter=min(limits.maxiter, _MOST_STEPS),
        restart=min(int(solver.restart), n, limits.maxiter) if method == "gmres" else 0,
        is_jacobi=solver.preconditioner is not None,
        is_guarded=limits.norm == "guarded",
        is_scaled=limits.norm == "scaled",
        needs_hermitian=solver.solver._needs_hermitian,
        checks_hermitian=solver.solver._needs_hermitian and solver.check,
        asymmetry=asymmetry_tolerance(given),
        eps=eps,
        rounding=rounding_level(dtype),
        most_rounding=MOST_ROUNDING,
        guard=float(GUARD),
        loose_tolerance=criteria.LOOSE_TOLERANCE,
        within_luck=float(criteria.WITHIN_LUCK),
        gain_after_missed_target=refinement.GAIN_AFTER_MISSED_TARGET,
        gain_otherwise=refinement.GAIN_OTHERWISE,
        most_fruitless_runs=refinement.MOST_FRUITLESS_RUNS,
        most_fruitless_breakdowns=(
            bicgstab if method == "bicgstab" else iteration
        ).MOST_FRUITLESS_BREAKDOWNS,
    )
