"""Triangles cut from a matrix, and plans that solve with them."""

from krylovgpu.triangular.plan import TriangularPlan

__all__ = ["TriangularPlan"]
