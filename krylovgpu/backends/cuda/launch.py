"""Compiling kernel files and launching their kernels."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.cuda import disk_cache, sources

NO_VALUES = np.dtype(np.float64)  # the value type for kernels that read indices alone
_SCRATCH_HEADER_BYTES = 16
_BLOCK = (sources.THREADS,)
_is_rehearsal = ContextVar("is_rehearsal", default=False)

disk_cache.survive_disk_faults()


def as_struct(*fields: Array) -> Array:
    """One kernel argument of `Index` and pointer fields. The caller keeps the arrays alive."""
    words = [field.data.ptr if isinstance(field, cupy.ndarray) else field or 0 for field in fields]
    layout = [(f"field{k}", np.uint64) for k in range(len(words))]
    return np.array([tuple(words)], layout)[0]  # as a scalar, it halves the cost of a launch


@contextmanager
def rehearsal() -> Iterator[None]:
    """Kernels are compiled and loaded, but not launched."""
    token = _is_rehearsal.set(True)
    try:
        yield
    finally:
        _is_rehearsal.reset(token)


@cache
def _properties(device: int) -> dict[str, int]:
    return cupy.cuda.Device(device).attributes


@cache
def _module(family: str, dtype: DType, defines: tuple[tuple[str, object], ...]) -> Any:
    code = sources.source(family, dtype, **dict(defines))
    return cupy.RawModule(code=code, options=sources.OPTIONS)


@cache
def _function(module: Any, name: str, device: int) -> tuple[Any, int]:
    """A kernel, and how many of its blocks the device holds at once."""
    with disk_cache.in_our_store():
        function = module.get_function(name).kernel  # bound to this device, and quicker to call
    per_multiprocessor = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
        function.ptr, sources.THREADS, 0
    )
    return function, per_multiprocessor * _properties(device)["MultiProcessorCount"]


class Kernels:
    """The kernels of one file as attributes, each running over `n` items on the current stream.

    Arguments are CuPy arrays, `None` for a null pointer, and Python integers and floats, which
    arrive as `Index` and `double`. `sums` is the most that one of them adds up over the grid,
    for each of the `width` columns of a block of vectors.
    """

    _is_cooperative = False

    def __init__(
        self, family: str, n: int, dtype: DType, sums: int = 0, width: int = 1, **defines: object
    ) -> None:
        self._module = _module(family, dtype, (*defines.items(), ("WIDTH", width)))
        self._device = cupy.cuda.runtime.getDevice()
        device = _properties(self._device)
        threads = min(n, device["MultiProcessorCount"] * device["MaxThreadsPerMultiProcessor"])
        self.most_blocks = max(1, -(-threads // sources.THREADS))
        size = _SCRATCH_HEADER_BYTES + self.most_blocks * sums * width * widened(dtype).itemsize
        self._leading: tuple[Any, ...] = (n, cupy.zeros(size, cupy.uint8) if sums else 0)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        function, resident_blocks = _function(self._module, name, self._device)
        grid, leading = (min(self.most_blocks, resident_blocks),), self._leading
        is_cooperative = self._is_cooperative

        def launch(*arguments: Any) -> None:
            if not _is_rehearsal.get():
                values = [0 if argument is None else argument for argument in arguments]
                function(grid, _BLOCK, (*leading, *values), 0, None, is_cooperative)

        setattr(self, name, launch)
        return launch


def lane_bits_for(wanted: float) -> int:
    return min(5, math.ceil(math.log2(max(wanted, 1))))


def lanes_for(wanted: float) -> int:
    """The power of two from 1 to 32 that is next above `wanted`."""
    return 1 << lane_bits_for(wanted)


class RowKernels(Kernels):
    """Kernels in which a group of `lanes` threads shares each row; see `rows.cuh`."""

    def __init__(self, family: str, rows: int, dtype: DType, lanes: int) -> None:
        super().__init__(family, rows * lanes, dtype)
        self._leading += (lanes.bit_length() - 1,)


class GridKernels(Kernels):
    """For one cooperative launch of up to `threads` threads; see `grid.cuh`."""

    _is_cooperative = True

    def __init__(self, family: str, threads: int, dtype: DType) -> None:
        super().__init__(family, threads, dtype, sums=1)
