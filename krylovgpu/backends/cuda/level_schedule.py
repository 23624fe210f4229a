"""Levels, computed on the device by `level_schedule.cu`."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels


def levels(csr: Csr, lower: bool, block: int = 1) -> Array:
    """One for each block of rows."""
    count = csr.n // block
    result = cupy.full(count + 1, -1, np.int32)
    Kernels("level_schedule", count, NO_VALUES).levels(
        block, int(lower), csr.indptr, csr.indices, result
    )
    return result[:-1]
