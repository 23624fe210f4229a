"""The Krylov recurrences, a file for each method, written once for every back end."""

from krylovgpu.solvers.methods.bicgstab import BiCGStab
from krylovgpu.solvers.methods.cg import CG
from krylovgpu.solvers.methods.gmres import GMRES
from krylovgpu.solvers.methods.minres import MINRES

# The names in YAML and on the command line.
BY_NAME = {"cg": CG, "bicgstab": BiCGStab, "gmres": GMRES, "minres": MINRES}

__all__ = ["BY_NAME", "CG", "GMRES", "MINRES", "BiCGStab"]
