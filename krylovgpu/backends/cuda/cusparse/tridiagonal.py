"""Tridiagonal solves by `gtsv2`, which pivots, and factorises anew in every call."""

import ctypes

import cupy

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle
from krylovgpu.backends.protocol import Apply


class Gtsv:
    def __init__(self, bands: Array) -> None:
        self._bands, self._n = bands.copy(), bands.shape[1]
        self._routine = f"{library.TYPE_LETTERS[bands.dtype.char]}gtsv2"
        self._handle = Handle()
        self._buffer = self._new_buffer(bands[1])

    def solve(self, b: Array, x: Array) -> None:
        x[...] = b
        self._call("", x, self._buffer)

    def bind(self, width: int) -> Apply:
        columns = cupy.empty((width, self._n), self._bands.dtype)
        buffer = self._new_buffer(columns)

        def solve(b: Array, x: Array) -> None:
            cupy.copyto(columns.T, b)
            self._call("", columns, buffer)
            cupy.copyto(x, columns.T)

        return solve

    def set_values(self, bands: Array) -> None:
        self._bands[...] = bands

    def _new_buffer(self, x: Array) -> Array:
        size = ctypes.c_size_t()
        self._call("_bufferSizeExt", x, ctypes.byref(size))
        return library.new_buffer(size.value)

    def _call(self, phase: str, x: Array, last: object) -> None:
        count = x.size // self._n
        self._handle.call(self._routine + phase, self._n, count, *self._bands, x, self._n, last)
