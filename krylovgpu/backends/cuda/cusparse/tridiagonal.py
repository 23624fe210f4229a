"""Tridiagonal solves by `gtsv2`, which pivots, and factorises anew in every call."""

import ctypes

from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle
from krylovgpu.backends.protocol import Array


class Gtsv:
    def __init__(self, bands: Array) -> None:
        self._bands, self._n = bands.copy(), bands.shape[1]
        self._routine = f"{library.TYPE_LETTERS[bands.dtype.char]}gtsv2"
        self._handle = Handle()
        size = ctypes.c_size_t()
        self._call("_bufferSizeExt", bands[1], ctypes.byref(size))
        self._buffer = library.new_buffer(size.value)

    def solve(self, b: Array, x: Array) -> None:
        x[...] = b
        self._call("", x, self._buffer)

    def set_values(self, bands: Array) -> None:
        self._bands[...] = bands

    def _call(self, phase: str, x: Array, last: object) -> None:
        self._handle.call(self._routine + phase, self._n, 1, *self._bands, x, self._n, last)
