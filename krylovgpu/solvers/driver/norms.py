"""The 2-norm, over the whole range of doubles."""

import math

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks

# Squares outside this range may have lost terms to overflow or underflow, or soon will.
_SAFE_SQUARES = (1e-250, 1e250)
_RESCALE = 2.0**600


def rescaling(square: float) -> float:
    """The factor with which to form a sum of squares again; 1 if it is right as it is."""
    smallest, largest = _SAFE_SQUARES
    return _RESCALE if square < smallest else 1 / _RESCALE if square > largest else 1.0


class TwoNorm:
    """Over all ranks, of vectors of the widened type."""

    def __init__(self, backend: Backend, ranks: Ranks, n: int, dtype: DType) -> None:
        self._backend, self._ranks = backend, ranks
        self._kernels = backend.kernels(kernels.Vectors, n, dtype)
        self._sum = backend.vector_block(1, 1, widened(dtype))

    def __call__(self, vector: Array) -> float:
        plain = self._square(vector, 1.0)
        factor = rescaling(plain)
        return math.sqrt(plain if factor == 1 else self._square(vector, factor)) / factor

    def _square(self, vector: Array, factor: float) -> float:
        self._kernels.scaled_square(vector, factor, self._sum)
        self._ranks.total(self._backend, self._sum)
        return float(self._backend.to_host(self._sum)[0].real)
