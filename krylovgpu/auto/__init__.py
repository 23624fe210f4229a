"""`kg.Auto` and `kg.solve`: look at the system, choose a method, and change it if that pays."""

from krylovgpu.auto.fixed import AUTO
from krylovgpu.auto.keeping import Auto
from krylovgpu.auto.unaided import solve

__all__ = ["AUTO", "Auto", "solve"]
