"""The inverse of a full matrix by an array library: LAPACK's on the CPU, cuSOLVER's on a GPU."""

from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import DenseInverse


def by_pivoting(xp: Any, dense: Array, hermitian: bool) -> DenseInverse | None:
    with np.errstate(all="ignore"):
        try:
            inverse = xp.linalg.inv(dense)
        except np.linalg.LinAlgError:
            return None
        inverse = (inverse + inverse.conj().T) / 2 if hermitian else inverse
        sizes = abs(inverse)
        return DenseInverse(inverse, float(sizes.sum()), float(sizes.max()))
