"""Small results that kernels write straight into host memory, which spares a copy and a memset."""

import math

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array


class Report:
    """An array of `Index`, in pinned memory. Kernels take `pointer`, and use plain stores."""

    def __init__(self, *shape: int) -> None:
        size = math.prod(shape)
        self._memory = cupy.cuda.alloc_pinned_memory(8 * size)
        self.figures = np.frombuffer(self._memory, np.int64, size).reshape(shape)
        self.pointer = self._memory.ptr
        self.clear()

    def clear(self) -> None:
        self.figures.fill(0)

    def read(self) -> Array:
        """Wait for the kernels."""
        cupy.cuda.get_current_stream().synchronize()
        return self.figures
