"""The 2-norm, over the whole range of doubles."""

import math
from typing import Any

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks

# Squares outside this range may have lost terms to overflow or underflow, or soon will.
_SAFE_SQUARES = (1e-250, 1e250)
_RESCALE = 2.0**600


def rescaling(square: float) -> float:
    """The factor with which to form a sum of squares again; 1 if it is right as it is."""
    smallest, largest = _SAFE_SQUARES
    return _RESCALE if square < smallest else 1 / _RESCALE if square > largest else 1.0


def two_norm(
    backend: Backend, ranks: Ranks, vector_kernels: Any, wide: Array, sums: Array
) -> float:
    def square(factor: float) -> float:
        vector_kernels.scaled_square(wide, factor, sums)
        ranks.total(backend, sums)
        return float(backend.to_host(sums)[0].real)

    plain = square(1.0)
    factor = rescaling(plain)
    return math.sqrt(plain if factor == 1 else square(factor)) / factor
