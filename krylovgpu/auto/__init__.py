"""`kg.solve`: look at the system, choose a method, and fall back on stronger ones if it fails."""

from krylovgpu.auto.fixed import AUTO
from krylovgpu.auto.unaided import solve

__all__ = ["AUTO", "solve"]
