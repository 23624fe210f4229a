"""What to tell the user when a solve fails."""

import warnings

from krylovgpu.errors import ConvergenceWarning
from krylovgpu.result import Result, Status

_ADVICE = {
    Status.MAX_ITERATIONS: (
        "The step limit was reached. Raise maxiter, go on from x0=result.x, or use a stronger "
        "preconditioner."
    ),
    Status.STAGNATED: (
        "The true residual has stopped falling, and {residual:.1e} is the accuracy that was "
        "reachable. Loosen rtol, or use double precision, a stronger preconditioner or, for GMRES, "
        "a larger restart. A singular system may have no solution; pass its nullspace."
    ),
    Status.DIVERGED: (
        "The residual grew until no digit of x was left. The system may be singular; if not, use "
        "GMRES or a stronger preconditioner."
    ),
    Status.BREAKDOWN: (
        "The method met a zero denominator, and starting afresh did not help. The matrix or the "
        "preconditioner may be singular; if not, try another solver or preconditioner."
    ),
    Status.INDEFINITE: (
        "The matrix or the preconditioner is indefinite or singular. CG needs both to be definite, "
        "MINRES only the preconditioner, and GMRES neither."
    ),
    Status.INCONSISTENT: (
        "That much of b lies in the null space, so no x solves the system; this one is the "
        "least-squares solution. Check the compatibility condition, or project b."
    ),
    Status.NON_FINITE: (
        "NaN or infinity arose. Check what your operator and preconditioner return, scale the "
        "system, or use double precision."
    ),
}

_ROUNDING = (
    "x is as good as rounding allows: nothing is left in the residual but the rounding errors of "
    "A x, so that is the accuracy that was reachable. "
)


def _advice(column: Result) -> str:
    found = column._diagnosis
    if found.is_rounding:
        remedy = "Loosen rtol, or use double precision."
        if found.passes_if_scaled:
            remedy = 'Pass norm="scaled", which allows for them and converges, or loosen rtol.'
        return _ROUNDING + remedy
    advice = _ADVICE[column.status].format(residual=column.residual)
    if found.has_uneven_rows and found.first_scaled_residual is None:
        advice += ' The rows of A differ widely in size; if their units do, pass norm="scaled".'
    return advice


def explain_failure(result: Result) -> str | None:
    """The text of the `ConvergenceWarning`, or `None` where there is nothing to warn of."""
    for index, column in enumerate(result.columns):
        if column.status in _ADVICE:
            which = f" for column {index}" if len(result.columns) > 1 else ""
            is_scaled = column._diagnosis.first_scaled_residual is not None
            scaled = f" and a scaled one of {column.scaled_residual:.2e}" if is_scaled else ""
            return (
                f"{column.method} did not converge{which}: {column.status} after "
                f"{column.iterations} steps, at a relative residual of {column.residual:.2e}"
                f"{scaled}. {_advice(column)}"
            )
    return None


def warn_of_failure(result: Result, stacklevel: int) -> None:
    """`stacklevel` is as if the caller had warned."""
    if message := explain_failure(result):
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
