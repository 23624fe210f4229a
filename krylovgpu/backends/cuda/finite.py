"""A test for NaN and infinity that costs one launch and no copy."""

import cupy
import numpy as np

from krylovgpu.backends.cuda.launch import Kernels
from krylovgpu.backends.protocol import Array, DType


class FiniteTest:
    """The kernel raises a flag in pinned host memory, which a GPU can address directly."""

    def __init__(self) -> None:
        self._memory = cupy.cuda.alloc_pinned_memory(4)
        self._flag = np.frombuffer(self._memory, np.int32, 1)
        self._kernels: dict[tuple[int, DType], Kernels] = {}

    def __call__(self, array: Array) -> bool:
        key = (array.size, array.dtype)
        if key not in self._kernels:
            self._kernels[key] = Kernels("vectors", *key)
        self._flag[0] = 0
        self._kernels[key].flag_non_finite(array, self._memory.ptr)
        cupy.cuda.get_current_stream().synchronize()
        return not self._flag[0]
