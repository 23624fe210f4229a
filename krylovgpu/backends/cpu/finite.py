"""A test for NaN and infinity."""

import numpy as np

from krylovgpu.backends.arrays import Array


class FiniteTest:
    passed: bool

    def __call__(self, array: Array) -> bool:
        return bool(np.isfinite(array).all())

    def start(self, array: Array) -> None:
        self.passed = self(array)
