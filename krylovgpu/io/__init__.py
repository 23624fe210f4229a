"""Reading matrices and vectors from files."""

from krylovgpu.io.reading import System, read_matrix, read_system, read_vector
from krylovgpu.io.suitesparse import fetch as fetch_suitesparse

__all__ = ["System", "fetch_suitesparse", "read_matrix", "read_system", "read_vector"]
