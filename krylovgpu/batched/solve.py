"""The public function, and the checks on its arrays."""

import time
import warnings
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import DType, widened
from krylovgpu.backends.batch import Batch, Ending, Figures
from krylovgpu.batched.faults import explain_failures, refuse_bad_input
from krylovgpu.batched.pattern import Pattern
from krylovgpu.batched.rules import checked_solver, label_of, method_of, rules_of
from krylovgpu.errors import ConvergenceWarning, InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.vectors import Vectors, as_array
from krylovgpu.result import BatchResult, Status
from krylovgpu.solvers import Krylov

_STATUSES = tuple(Status[ending.name] for ending in Ending if ending < Ending.NON_FINITE_INPUT)


def solve_batch(
    pattern: Any, values: Any, b: Any, x0: Any = None, *, solver: Krylov | None = None
) -> BatchResult:
    """Solve many small systems that share one pattern, each to its own tolerance.

    A member that fails gets a status, and harms no other. A batch with failures emits one
    `ConvergenceWarning`.

    Parameters
    ----------
    pattern : CSR matrix of shape (n, n)
        Only its indices are read. They may be unsorted, and duplicates are added up.
    values : array of shape (count, nnz)
        A row for each system, in the order in which `pattern` stores its entries.
    b : array of shape (count, n)
        `x` comes back in its array library and on its device.
    x0 : array of shape (count, n), optional
        The starting guesses.
    solver : Krylov, optional
        CG, BiCGStab or GMRES, with ``Jacobi()`` or no preconditioner, and any options but
        `nullspace` and `warm_start`. By default BiCGStab with Jacobi, or plain GMRES if `pattern`
        lacks a diagonal entry.

    Returns
    -------
    BatchResult

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> pattern = kg.gallery.poisson(3)
    >>> values = np.outer([1, 2], pattern.data)
    >>> batch = kg.solve_batch(pattern, values, np.ones((2, 3)), solver=kg.Krylov("cg"))
    >>> batch.x
    array([[1.5 , 2.  , 1.5 ],
           [0.75, 1.  , 0.75]])
    >>> batch.converged
    array([ True,  True])
    """
    began, shared = time.perf_counter(), Pattern(pattern)
    solver, given = checked_solver(solver, shared), _checked_arrays(shared, values, b, x0)
    entries, rhs, *guess = given
    dtype = _promoted(solver, *given)
    rules = rules_of(solver, shared.n, dtype, entries.dtype)
    backend = backends.choose(solver.device, backends.home_of(entries.array), entries.array.size)
    with backend.active(), np.errstate(over="ignore", invalid="ignore"):
        # The true residual needs the caller's values, even if the steps are in single precision.
        exact = dtype if np.can_cast(entries.dtype, dtype) else widened(dtype)
        batch = Batch(
            pattern=shared.csr,
            diagonal=shared.diagonal,
            mirrors=shared.mirrors() if rules.checks_hermitian else shared.diagonal[:0],
            values=shared.in_order(backend, backend.adopt(entries.array, exact)),
            b=backend.adopt(rhs.array, dtype),
            x0=backend.adopt(guess[0].array, dtype) if guess else None,
            method=method_of(solver),
            rules=rules,
        )
        if batch.b.size:
            x, figures = backend.solve_batch(batch)
        else:
            x, figures = batch.b.copy(), Figures(*np.zeros((len(Figures._fields), len(batch.b))))
        refuse_bad_input(backend, shared, given, batch, figures)
        result = BatchResult(
            x=rhs.deliver(backend, x),
            converged=figures.endings == Ending.CONVERGED.value,
            iterations=figures.steps.astype(np.int64),
            residual=figures.residuals,
            scaled_residual=figures.scaled_residuals,
            device=backend.name,
            method=label_of(solver),
            solve_seconds=time.perf_counter() - began,
            _endings=figures.endings,
            _statuses=_STATUSES,
        )
        message = explain_failures(backend, batch, result)
    if message:
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _checked_arrays(pattern: Pattern, values: Any, b: Any, x0: Any) -> list[Vectors]:
    entries = _rows("values", values, pattern.stored, "stored entries")
    named = {"b": b} if x0 is None else {"b": b, "x0": x0}
    vectors = [_rows(name, given, pattern.n, "rows") for name, given in named.items()]
    for each in vectors:
        if len(each.array) != len(entries.array):
            raise InputError(
                f"values has {len(entries.array)} rows and {each.name} has {len(each.array)}; "
                "both need one for each system"
            )
    return [entries, *vectors]


def _rows(name: str, given: Any, length: int, of_what: str) -> Vectors:
    array = as_array(name, given)
    dtype = options.natural_type(name, array.dtype)
    if array.ndim != 2 or array.shape[1] != length:
        raise InputError(
            f"{name} has shape {array.shape}, but pattern has {length} {of_what}: it must be "
            f"(count, {length}), with a row for each system"
        )
    return Vectors(name, array, dtype, library_of(given.__class__), given)


def _promoted(solver: Krylov, values: Vectors, b: Vectors, x0: Vectors | None = None) -> DType:
    """As in a single solve: `b` may widen the type, and `x0` only make it complex."""
    dtype = np.promote_types(options.value_type(solver.dtype, values.dtype), b.dtype)
    if x0 and x0.dtype.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    b.require_type(dtype)
    return dtype
