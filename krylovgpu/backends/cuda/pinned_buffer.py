"""The way between device memory and a library that sends messages."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, DType


class PinnedBuffer:
    """With `direct`, that library reads and writes device memory; else a pinned copy."""

    def __init__(self, length: int, dtype: DType, direct: bool) -> None:
        self.array = self.buffer = cupy.zeros(length, dtype)
        self._is_staged = not direct and length > 0
        if self._is_staged:
            self.buffer = np.frombuffer(
                cupy.cuda.alloc_pinned_memory(self.array.nbytes), dtype, length
            )

    def to_buffer(self) -> Array:
        if self._is_staged:
            self.array.get(out=self.buffer, blocking=False)
        cupy.cuda.get_current_stream().synchronize()
        return self.buffer

    def from_buffer(self) -> Array:
        if self._is_staged:
            self.array.data.copy_from_host_async(self.buffer.ctypes.data, self.buffer.nbytes)
        return self.array
