"""Krylov solvers and preconditioners for large sparse systems, on NVIDIA GPUs and CPUs."""

from krylovgpu import gallery
from krylovgpu.errors import (
    ConvergenceWarning,
    DeviceError,
    InputError,
    KrylovError,
    ZeroPivotError,
)
from krylovgpu.io import read_matrix
from krylovgpu.plotting import plot_convergence
from krylovgpu.preconditioners import (
    IC0,
    ILU0,
    BlockIC0,
    BlockILU0,
    BlockJacobi,
    Jacobi,
    Tridiagonal,
)
from krylovgpu.result import Result, Status
from krylovgpu.solvers import CG, GMRES, BiCGStab
from krylovgpu.triangular import TriangularPlan

__version__ = "0.1.0"

__all__ = [
    "CG",
    "GMRES",
    "IC0",
    "ILU0",
    "BiCGStab",
    "BlockIC0",
    "BlockILU0",
    "BlockJacobi",
    "ConvergenceWarning",
    "DeviceError",
    "InputError",
    "Jacobi",
    "KrylovError",
    "Result",
    "Status",
    "TriangularPlan",
    "Tridiagonal",
    "ZeroPivotError",
    "gallery",
    "plot_convergence",
    "read_matrix",
]
