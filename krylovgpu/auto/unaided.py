"""`solve`: an `Auto` that is used once."""

from dataclasses import replace
from typing import Any

from krylovgpu.auto.choice import Choice
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.keeping import Auto
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.result import Result
from krylovgpu.solvers.driver.advice import warn_of_failure
from krylovgpu.solvers.driver.limits import Norm
from krylovgpu.solvers.driver.observer import Callback


class _UsedOnce(Auto):
    _is_kept = False


def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    coordinates: Any = None,
    block_size: int | None = None,
    fields: Any = None,
    gradient: Any = None,
    solver: Any = None,
    preconditioner: Any = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    norm: Norm = "guarded",
    nullspace: Any = None,
    warm_start: int = 0,
    dtype: Any = None,
    device: str = "auto",
    check: bool = True,
    callback: Callback | None = None,
    progress: bool = False,
) -> Result:
    """Solve ``A x = b`` by the method that should be fastest, and by others if that is too slow.

    The arguments are those of `Auto`, and of its `solve` but for `transpose`. For many solves, keep
    an `Auto`. `result.choice` is the method that gave `x`, and `result.notes` tells what was
    tried and why.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> kg.solve(kg.gallery.poisson((30, 30)), np.ones(900)).method
    'CG + Jacobi()'
    >>> kg.solve([[0, 2], [4, 0]], [2, 2]).x
    array([0.5, 1. ])
    """
    hints = {"coordinates": coordinates, "block_size": block_size, "fields": fields}
    hints = {
        name: hint for name, hint in (hints | {"gradient": gradient}).items() if hint is not None
    }
    common: dict[str, Any] = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "norm": norm}
    common |= {"nullspace": nullspace, "warm_start": warm_start, "dtype": dtype}
    common |= {"device": device, "check": check}
    with (ranks := ranks_of(A)).agreeing():
        fixed = Fixed.read(solver, preconditioner)
        fixed.require_alike(ranks, hints)
    if fixed.method and fixed.has_preconditioner and not hints:  # there is nothing to look at
        choice = Choice(fixed.method, fixed.preconditioner, fixed.settings(common))
        built = fixed.method.build(A, preconditioner=fixed.preconditioner, **choice.settings)
        result = replace(built._solve(b, x0, callback, progress), _choose=choice)
    else:
        automatic = _UsedOnce(A, solver=solver, preconditioner=preconditioner, **hints, **common)
        result = automatic._solve(b, x0, callback, progress)
    warn_of_failure(result, stacklevel=2)
    return result
