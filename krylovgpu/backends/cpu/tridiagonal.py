"""Tridiagonal solves by LAPACK, with partial pivoting."""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply


class BandedLu:
    def __init__(self, bands: Array) -> None:
        from scipy.linalg import get_lapack_funcs

        self._factorize, self._substitute = get_lapack_funcs(["gttrf", "gttrs"], [bands])
        self.set_values(bands)

    def bind(self, width: int) -> Apply:
        return self.solve

    def set_values(self, bands: Array) -> None:
        *self._factors, _ = self._factorize(bands[0, 1:], bands[1], bands[2, :-1])

    def solve(self, b: Array, x: Array) -> None:
        np.copyto(x, b)
        self._substitute(*self._factors, x, overwrite_b=True)
