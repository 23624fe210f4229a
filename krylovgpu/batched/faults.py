"""Putting into words what the kernels found: faults in the input, and solves that failed."""

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.batch import Batch, Ending, Figures
from krylovgpu.backends.protocol import Backend
from krylovgpu.batched.pattern import Pattern
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import describe_entry
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.result import BatchResult, Status


def refuse_bad_input(
    backend: Backend, pattern: Pattern, given: list[Vectors], batch: Batch, figures: Figures
) -> None:
    """`given` has the values first."""
    member = first_true(figures.endings >= Ending.NON_FINITE_INPUT.value)
    if member is None:
        return
    values, dtype = backend.to_host(batch.values[member]), batch.b.dtype
    if figures.endings[member] == Ending.ASYMMETRIC_INPUT:
        position = int(figures.steps[member])
        row, column = pattern.csr.row_of(position), pattern.csr.indices[position]
        mirror = values[batch.mirrors[position]] if batch.mirrors[position] >= 0 else "not stored"
        rest = ", which is not real" if row == column else f" and A[{column}, {row}] is {mirror}"
        raise InputError(
            f"CG needs Hermitian (if real, symmetric) matrices, but in member {member}, "
            f"A[{row}, {column}] is {values[position]}{rest}. Use BiCGStab or GMRES, or pass "
            "check=False to the Krylov if the fault is only noise."
        )
    demand = f"it must be finite, and within the range of {dtype}"
    for each in given:
        row = backend.to_host(backend.adopt(each.array[member], each.dtype))
        if (k := first_true(~np.isfinite(row.astype(dtype)))) is not None:
            entry = f", its {pattern.describe(k)}," if each is given[0] else ""
            raise InputError(
                f"in member {member}, {each.name}[{member}, {k}]{entry} is {row[k]}; {demand}"
            )
    position = int(np.isfinite(values.astype(dtype)).argmin())
    raise InputError(
        f"in member {member}, the duplicates of {describe_entry('A', pattern.csr, position)} add "
        f"up to {values[position]}; {demand}"
    )


def explain_failures(backend: Backend, batch: Batch, result: BatchResult) -> str | None:
    """The text of the one `ConvergenceWarning`, or `None` if all members have converged."""
    failed = np.flatnonzero(~result.converged)
    if not len(failed):
        return None
    first, cause = failed[0], ""
    if batch.rules.is_jacobi and result.status[first] is Status.BREAKDOWN:
        diagonal = backend.to_host(batch.values[int(first)])[batch.diagonal]
        if (row := first_true(diagonal == 0)) is not None:
            cause = f" Its A[{row}, {row}] is zero, and Jacobi divides by that."
    return (
        f"{result.method} did not converge for {len(failed):,} of {len(result.converged):,} "
        f"systems. The first is member {first}: {result.status[first]} after "
        f"{result.iterations[first]} steps, at a relative residual of {result.residual[first]:.2e}."
        f"{cause} The result's status says how each ended; kg.solve tries other methods on one."
    )
