"""The same solvers over MPI: each rank holds consecutive rows of the matrix and of each vector."""

from krylovgpu.distributed import requirement  # noqa: F401
from krylovgpu.distributed.matrix import DistributedMatrix
from krylovgpu.distributed.moving import gather_vector, scatter_matrix, scatter_vector

__all__ = ["DistributedMatrix", "gather_vector", "scatter_matrix", "scatter_vector"]
