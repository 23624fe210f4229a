"""The Matrix Market format: a header, then entries, which are assembled into an array."""

from krylovgpu.io.matrix_market.header import EXAMPLE_BANNER, recognises
from krylovgpu.io.matrix_market.reader import read

__all__ = ["EXAMPLE_BANNER", "read", "recognises"]
