"""The 2-norm, over the whole range of doubles."""

import math
from typing import Any

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks

# Squares outside this range have lost terms to overflow or underflow, and are formed again, scaled.
_SMALLEST_SAFE_SQUARE = 1e-250
_RESCALE = 2.0**600


def two_norm(
    backend: Backend, ranks: Ranks, vector_kernels: Any, wide: Array, sums: Array
) -> float:
    def square(factor: float) -> float:
        vector_kernels.scaled_square(wide, factor, sums)
        ranks.total(backend, sums)
        return float(backend.to_host(sums)[0].real)

    plain = square(1.0)
    if plain < _SMALLEST_SAFE_SQUARE:
        return math.sqrt(square(_RESCALE)) / _RESCALE
    if plain == math.inf:
        return math.sqrt(square(1 / _RESCALE)) * _RESCALE
    return math.sqrt(plain)
