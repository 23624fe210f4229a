"""PyTorch's and JAX's arrays. Neither library is imported here: whoever has its arrays has it."""

from krylovgpu.inputs.foreign.detection import library_of

__all__ = ["library_of"]
