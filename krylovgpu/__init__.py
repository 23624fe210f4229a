"""Krylov solvers and preconditioners for large sparse systems, on NVIDIA GPUs and CPUs."""

from krylovgpu import gallery
from krylovgpu import io as io  # not in __all__, where `import *` would hide Python's own
from krylovgpu.auto import Auto, solve
from krylovgpu.batched import solve_batch
from krylovgpu.errors import (
    ConvergenceWarning,
    DeviceError,
    InputError,
    KrylovError,
    ZeroPivotError,
)
from krylovgpu.io import read_matrix, read_vector
from krylovgpu.plotting import plot_convergence
from krylovgpu.preconditioners import (
    AMG,
    AMS,
    CPR,
    IC0,
    ILU0,
    ILUT,
    LU,
    BlockDiagonal,
    BlockIC0,
    BlockILU0,
    BlockJacobi,
    FieldSplit,
    Jacobi,
    ShiftedLaplacian,
    Tridiagonal,
    rigid_body_modes,
)
from krylovgpu.result import BatchResult, Result, Status
from krylovgpu.solvers import CG, GMRES, MINRES, BiCGStab, Krylov
from krylovgpu.triangular import TriangularPlan

__version__ = "0.1.0"

__all__ = [
    "AMG",
    "AMS",
    "CG",
    "CPR",
    "GMRES",
    "IC0",
    "ILU0",
    "ILUT",
    "LU",
    "MINRES",
    "Auto",
    "BatchResult",
    "BiCGStab",
    "BlockDiagonal",
    "BlockIC0",
    "BlockILU0",
    "BlockJacobi",
    "ConvergenceWarning",
    "DeviceError",
    "FieldSplit",
    "InputError",
    "Jacobi",
    "Krylov",
    "KrylovError",
    "Result",
    "ShiftedLaplacian",
    "Status",
    "TriangularPlan",
    "Tridiagonal",
    "ZeroPivotError",
    "gallery",
    "plot_convergence",
    "read_matrix",
    "read_vector",
    "rigid_body_modes",
    "solve",
    "solve_batch",
]
