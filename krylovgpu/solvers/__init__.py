"""Krylov solvers: the methods, the loop that drives them, and `Krylov`, which describes one."""

from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.krylov import Krylov
from krylovgpu.solvers.methods import BY_NAME, CG, GMRES, MINRES, BiCGStab

__all__ = ["BY_NAME", "CG", "GMRES", "MINRES", "BiCGStab", "Krylov", "Solver"]
