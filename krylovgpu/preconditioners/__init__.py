"""Preconditioners: immutable options, and the operators that are built from them."""

from krylovgpu.preconditioners.base import BuiltPreconditioner, Preconditioner
from krylovgpu.preconditioners.ic0 import IC0
from krylovgpu.preconditioners.ilu0 import ILU0
from krylovgpu.preconditioners.jacobi import Jacobi

# The names on the command line.
BY_NAME: dict[str, type[Preconditioner]] = {
    "jacobi": Jacobi,
    "ilu0": ILU0,
    "csrilu02": ILU0,
    "ic0": IC0,
    "csric02": IC0,
}

__all__ = ["BY_NAME", "IC0", "ILU0", "BuiltPreconditioner", "Jacobi", "Preconditioner"]
