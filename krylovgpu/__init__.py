"""Krylov solvers and preconditioners for large sparse systems, on NVIDIA GPUs and CPUs."""

from krylovgpu.errors import (
    ConvergenceWarning,
    DeviceError,
    InputError,
    KrylovError,
    ZeroPivotError,
)

__version__ = "0.1.0"

__all__ = ["ConvergenceWarning", "DeviceError", "InputError", "KrylovError", "ZeroPivotError"]
