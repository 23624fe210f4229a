"""SciPy's iterative solvers, with their signatures and meanings.

They return ``(x, info)``. `info` is 0 for success, negative after a breakdown, and
otherwise `maxiter`; a failure emits no warning. They also take `tol`, CuPy's name for `rtol`.
``docs/interoperability.md`` lists the differences from SciPy and CuPy.

Examples
--------
>>> import numpy as np, krylovgpu as kg
>>> from krylovgpu.compat import cg
>>> A, b = kg.gallery.poisson((30, 30)), np.ones(900)
>>> x, info = cg(A, b, rtol=1e-8, M=kg.IC0())
>>> info, np.allclose(A @ x, b)
(0, True)
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.compat.left_gmres import go_on_from_the_left
from krylovgpu.compat.symmetric import passes_scipys_test, require_symmetry, shifted
from krylovgpu.compat.system import DEFAULT_RTOL, System
from krylovgpu.compat.unchecked_cg import UncheckedCG
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.functions import is_function
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.result import Status
from krylovgpu.solvers import CG, GMRES, MINRES, BiCGStab
from krylovgpu.solvers.driver.observer import Step


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = DEFAULT_RTOL,
    atol: float | None = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    tol: float | None = None,
) -> tuple[Any, int]:
    """As `scipy.sparse.linalg.cg`: `maxiter` is ``10·n`` by default, and `callback` gets `x`."""
    system = System(A, b, x0, M, rtol, atol, tol, callback)
    maxiter = _limit(maxiter, 10 * system.n)
    solver, shown = None, 0
    # Our CG keeps its coefficients real, which is the same method only for a Hermitian matrix.
    if system.dtype.kind != "c":
        solver = system.solver(CG)
    elif not is_function(system.A):
        with suppress(InputError):  # any but asymmetry is raised again below
            solver = system.solver(CG, check=True)
    if solver is not None:
        result = system.solve(solver, maxiter, system.passing_x())
        if result.status is not Status.INDEFINITE:
            return system.answer(result, maxiter)
        shown = result.iterations
    # From the start, since going on from the last iterate would lose the Krylov space.
    result = system.solve(system.solver(UncheckedCG), maxiter, system.passing_x(after=shown))
    return system.answer(result, maxiter)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = DEFAULT_RTOL,
    atol: float | None = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    tol: float | None = None,
) -> tuple[Any, int]:
    """As `scipy.sparse.linalg.bicgstab`: `maxiter` is ``10·n`` by default; `callback` gets `x`."""
    system = System(A, b, x0, M, rtol, atol, tol, callback)
    maxiter = _limit(maxiter, 10 * system.n)
    result = system.solve(system.solver(BiCGStab), maxiter, system.passing_x())
    return system.answer(result, maxiter)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = DEFAULT_RTOL,
    atol: float | None = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    callback_type: str | None = None,
    tol: float | None = None,
) -> tuple[Any, int]:
    """As `scipy.sparse.linalg.gmres`: `maxiter` counts cycles of `restart` steps, 20 by default.

    With ``callback_type="x"``, `callback` gets `x` after each cycle; with ``"pr_norm"``, the
    relative residual after each step. So it does with ``"legacy"``, the default, under which
    `maxiter` counts steps if there is a callback. As in SciPy, a callback with no `callback_type`
    draws a `DeprecationWarning`.
    """
    if callback is not None and callback_type is None:
        warnings.warn(
            "gmres was called without specifying `callback_type`, which SciPy has deprecated. Pass "
            "callback_type='legacy' to have maxiter count steps, as it does now, or "
            "callback_type='pr_norm' to have it count restart cycles.",
            DeprecationWarning,
            stacklevel=2,
        )
    kind = "legacy" if callback_type is None else callback_type
    options.choice("callback_type", kind, ["x", "pr_norm", "legacy"])
    system = System(A, b, x0, M, rtol, atol, tol, callback)
    maxiter = _limit(maxiter, 10 * system.n)
    cycle = min(options.count("restart", 20 if restart is None else restart, 1), max(system.n, 1))
    # SciPy's left preconditioning puts up with an inexact inner solve for M; ours must be flexible.
    flexible = is_function(system.M) and not isinstance(system.M, BuiltPreconditioner)
    solver = system.solver(GMRES, restart=cycle, flexible=flexible)
    steps = maxiter if callback is not None and kind == "legacy" else maxiter * cycle

    def report(step: Step) -> None:
        if kind != "x":
            system.callback(np.float64(step.residual))
        elif step.iteration % cycle == 0:
            system.callback(system.outward(step.x))

    watch = system.through(report)
    result = system.solve(solver, steps, watch)
    if system.M is not None and result.status in (Status.STAGNATED, Status.BREAKDOWN):
        result = go_on_from_the_left(system, result, cycle, steps, watch)
    if callback is not None and kind == "x" and result.iterations % cycle:
        callback(system.outward(result.x.copy()))
    return system.answer(result, maxiter)


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = DEFAULT_RTOL,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    show: bool = False,
    check: bool = False,
    tol: float | None = None,
) -> tuple[Any, int]:
    """As `scipy.sparse.linalg.minres`: solves ``(A − shift·I) x = b``, in ``5·n`` steps by default.

    `callback` gets `x`. `show` prints a summary. `check` probes `A` and `M` for symmetry.
    """
    system = System(A, b, x0, M, rtol, 0.0, tol, callback)
    maxiter = _limit(maxiter, 5 * system.n)
    if shift:
        system.A = shifted(system.A, float(shift), system.dtype)
    solver = system.solver(MINRES)
    if check:
        require_symmetry(system, backends.get(solver.device))
    result = system.solve(solver, maxiter, system.passing_x())
    if show:
        print(result)
    if result.status is Status.INDEFINITE:
        raise InputError("indefinite preconditioner: minres needs a positive definite M")
    if not result.converged and passes_scipys_test(system, result):
        return system.outward(result.x), 0
    return system.answer(result, maxiter)


def _limit(maxiter: int | None, default: int) -> int:
    return default if maxiter is None else options.count("maxiter", maxiter, least=0)
