"""`kg.solve_batch`: many systems on one pattern. Here are its checks; the back ends do the rest."""

from krylovgpu.batched.solve import solve_batch

__all__ = ["solve_batch"]
