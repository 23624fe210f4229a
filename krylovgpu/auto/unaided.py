"""`solve`: look at the system, choose a method, and try stronger ones if that fails."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.auto.account import Account
from krylovgpu.auto.candidates import FallbackSequence
from krylovgpu.auto.fallback import Attempts
from krylovgpu.auto.fixed import Fixed
from krylovgpu.auto.traits import probe, traits_of
from krylovgpu.backends.ranks import SharedMatrix
from krylovgpu.errors import InputError
from krylovgpu.inputs import options, system
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix
from krylovgpu.inputs.options import is_default
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.preconditioners.supplied import as_options, choose_backend
from krylovgpu.result import Result
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.advice import warn_of_failure
from krylovgpu.solvers.driver.limits import Limits, Norm
from krylovgpu.solvers.driver.observer import Callback


def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    solver: Any = None,
    preconditioner: Any = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    norm: Norm = "guarded",
    nullspace: Any = None,
    dtype: Any = None,
    device: str = "auto",
    check: bool = True,
    callback: Callback | None = None,
    progress: bool = False,
) -> Result:
    """Solve ``A x = b`` by a method that suits `A`, and by stronger ones if that fails.

    `result.method` names the method that gave `x`, and `result.notes` tells what was tried and
    why. The choice may differ in a later release. For many solves with one matrix, set that
    method up once instead.

    Parameters
    ----------
    solver : class, str or Krylov, optional
        Fixes the method: ``kg.CG``, ``"gmres"``, or ``functools.partial(kg.GMRES, restart=50)``. A
        `Krylov` fixes the preconditioner too, and keywords given here replace its own.
    preconditioner : optional
        Fixes the preconditioner: whatever a solver takes, `None` included, or a name such as
        ``"ilu0"``.
    maxiter : int, optional
        For all the methods together.

    The other arguments are those of a solver, such as `kg.CG`, and of its `solve`.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> kg.solve(kg.gallery.poisson((30, 30)), np.ones(900)).method
    'CG + Jacobi()'
    >>> kg.solve([[0, 2], [4, 0]], [2, 2]).x
    array([0.5, 1. ])
    """
    began = time.perf_counter()
    fixed = Fixed.read(solver, preconditioner)
    method, M = fixed.method, fixed.preconditioner
    common: dict[str, Any] = {"rtol": rtol, "atol": atol, "norm": norm}
    common |= {"nullspace": nullspace, "dtype": dtype}
    if method and fixed.has_preconditioner:
        common |= {"maxiter": maxiter, "device": device, "check": check}
        changes = {k: v for k, v in common.items() if not is_default(v, Solver._defaults()[k])}
        result = method.build(A, preconditioner=M, **changes)._solve(b, x0, callback, progress)
        warn_of_failure(result, stacklevel=2)
        return result

    if isinstance(A, SharedMatrix):
        raise InputError(
            "kg.solve cannot choose a method for a DistributedMatrix; name both solver= and "
            "preconditioner=, or use a solver such as kg.CG"
        )
    given = system.read(A)
    value_type = options.value_type(dtype, given.dtype or np.dtype(np.float64))
    limits = Limits.default_for(given.n).overridden(rtol, atol, maxiter, norm)
    check = options.flag("check", check)
    backend = choose_backend(device, given, as_options(M))
    rhs = Vectors.checked("b", b, given.n)
    solved_type = np.promote_types(value_type, rhs.dtype)
    csr, notes = None, []
    with backend.active():
        if isinstance(given, StoredMatrix):
            traits, csr = traits_of(backend, given.to_csr(backend), solved_type)
            if fixed.needs_hermitian and check:
                require_hermitian(backend, "A", csr, fixed.needs_hermitian)
            # The candidates name their block size; the user's preconditioner may want BSR's.
            hint = csr.block_hint if fixed.has_preconditioner else None
            given = CheckedMatrix(replace(csr, block_hint=hint), given.home)
        else:
            traits = probe(backend, given, value_type)
    if fixed.needs_hermitian:
        traits = replace(traits, hermitian=True)
    if traits.triangle:
        notes.append(
            f"A is {traits.triangle} triangular, and was solved as given. If it is half of a "
            "symmetric matrix, pass A + A.conj().T - diags(A.diagonal()); if not, "
            "kg.TriangularPlan is faster"
        )
    if nullspace is None and traits.annihilates_constants:
        common["nullspace"] = "constant"
        notes.append("took nullspace='constant', as all rows and columns of A sum to zero")

    # The traits include the test for symmetry, but not that of the user's null space.
    common |= {
        "device": backend.name,
        "check": check and (nullspace is not None or not traits.hermitian),
    }

    attempts = Attempts(
        backend=backend,
        rhs=rhs,
        account=Account(x0, began),
        set_up=lambda each: each.method.build(given, preconditioner=each.preconditioner, **common),
        limits=limits,
        dtype=solved_type,
        maxiter_is_given=maxiter is not None,
        callback=callback,
        progress=progress,
        notes=notes,
    )
    result = attempts.run(FallbackSequence(backend, csr, traits, notes), fixed)
    warn_of_failure(result, stacklevel=2)
    return result
