"""A test for NaN and infinity that costs one launch and no copy."""

from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.cuda.launch import Kernels
from krylovgpu.backends.cuda.report import Report


class FiniteTest:
    def __init__(self) -> None:
        self._flag = Report(1)
        self._kernels: dict[tuple[int, DType], Kernels] = {}

    def __call__(self, array: Array) -> bool:
        self.start(array)
        return not self._flag.read()[0]

    def start(self, array: Array) -> None:
        key = (array.size, array.dtype)
        if key not in self._kernels:
            self._kernels[key] = Kernels("vectors", *key)
        self._flag.clear()
        self._kernels[key].flag_non_finite(array, self._flag.pointer)

    @property
    def passed(self) -> bool:
        return not self._flag.figures[0]
