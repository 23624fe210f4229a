"""SciPy's sparse solvers, with their signatures and meanings: change only the import."""

from krylovgpu.compat.iterative import bicgstab, cg, gmres, minres
from krylovgpu.compat.triangular import spsolve_triangular

__all__ = ["bicgstab", "cg", "gmres", "minres", "spsolve_triangular"]
