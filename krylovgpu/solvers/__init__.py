"""The Krylov methods, each written once for every back end."""

from krylovgpu.solvers.base import Solver
from krylovgpu.solvers.bicgstab import BiCGStab
from krylovgpu.solvers.cg import CG
from krylovgpu.solvers.gmres import GMRES

# The names on the command line.
BY_NAME: dict[str, type[Solver]] = {"cg": CG, "bicgstab": BiCGStab, "gmres": GMRES}

__all__ = ["BY_NAME", "CG", "GMRES", "BiCGStab", "Solver"]
