"""The checks that need no values, and so also work while a function is being traced."""

from typing import Literal, TypeAlias

from krylovgpu.auto import Auto
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import square_size
from krylovgpu.solvers import Krylov, Solver

AnySolver: TypeAlias = Krylov | Solver | Auto | None
OnFailure: TypeAlias = Literal["raise", "warn"]
Shape: TypeAlias = tuple[int, ...]


def check_arguments(A: Shape, b: Shape, solver: object, on_failure: object) -> None:
    """`A` and `b` are shapes."""
    n = square_size("A", A)
    if len(b) not in (1, 2) or b[0] != n:
        raise InputError(
            f"b has shape {b}, but the matrix has {n} rows: it must be ({n},) or ({n}, k). For a "
            "batch of systems, use vmap."
        )
    options.choice("on_failure", on_failure, ["raise", "warn"])
    if not isinstance(solver, AnySolver):
        raise InputError(
            "solver must be a kg.Krylov, such as kg.Krylov('cg', kg.AMG()), a solver that has been "
            f"built, such as kg.CG(A) or kg.Auto(A), or None; not {solver!r}"
        )
    if isinstance(solver, Solver | Auto) and solver.shape != A:
        raise InputError(f"A has {n} rows, but solver was built for {solver.shape[0]}")


def check_entries(layout: str, n: int, values: Shape, first: Shape, second: Shape) -> None:
    """The shapes of the arrays of a `Pattern`, and of its values."""
    if len(values) != 1 or second != values:
        raise InputError(
            f"A has values of shape {values} and indices of shape {second}; it needs one number "
            "for each index. For a batch of systems, use vmap."
        )
    if layout != "coo" and first != (n + 1,):
        raise InputError(f"the index pointers of A have shape {first}; {n} rows need ({n + 1},)")
