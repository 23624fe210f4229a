"""Compiling kernel files and launching their kernels."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, Self

import cupy
import numpy as np
from cuda.bindings import driver

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.cuda import compiler, disk_cache, sources

NO_VALUES = np.dtype(np.float64)  # the value type for kernels that read indices alone
_SCRATCH_HEADER_BYTES = 16
_STATIC_SHARED_BYTES = 4096  # at most, in a kernel that also takes dynamic shared memory
_is_rehearsal = ContextVar("is_rehearsal", default=False)
_of_thread = threading.local()

disk_cache.survive_disk_faults()


def as_struct(*fields: Array) -> Array:
    """One kernel argument of `Index` and pointer fields. The caller keeps the arrays alive."""
    words = [field.data.ptr if isinstance(field, cupy.ndarray) else field or 0 for field in fields]
    return np.array([tuple(words)], _words(len(words)))[0]  # a scalar halves the cost of a launch


@cache
def _words(count: int) -> DType:
    return np.dtype([(f"field{k}", np.uint64) for k in range(count)])


@contextmanager
def rehearsal() -> Iterator[None]:
    """Kernels are compiled and loaded, but not launched."""
    token = _is_rehearsal.set(True)
    try:
        yield
    finally:
        _is_rehearsal.reset(token)


class _Module:
    """A file's kernels on one device, each with how many of its blocks the device holds at once."""

    def __init__(self, code: str, device: int, block_threads: int) -> None:
        self._code, properties = code, cupy.cuda.Device(device).attributes
        self.device, self._multiprocessors = device, properties["MultiProcessorCount"]
        threads = self._multiprocessors * properties["MaxThreadsPerMultiProcessor"]
        self.block_threads, self.most_blocks = block_threads, threads // block_threads
        self.functions: dict[str, tuple[Any, int]] = {}
        self.with_shared_memory: set[str] = set()

    @cached_property
    def _module(self) -> Any:
        build = compiler.Build(self._code, int(cupy.cuda.Device(self.device).compute_capability))
        module = cupy.cuda.Module()
        module.load(compiler.machine_code(build))
        return module

    def load(self, name: str) -> tuple[Any, int]:
        function = self._module.get_function(name)
        blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            function.ptr, self.block_threads, 0
        )
        return self.functions.setdefault(name, (function, blocks * self._multiprocessors))

    def allow_shared_memory(self, name: str) -> None:
        """Without this, a launch may ask for only 48 KB."""
        limit = int(driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        function, _ = self.functions[name]
        cupy.cuda.driver.funcSetAttribute(function.ptr, limit, most_shared_bytes(self.device))
        self.with_shared_memory.add(name)


@cache
def most_shared_bytes(device: int) -> int:
    """Of dynamic shared memory, for one thread block."""
    limit = cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"]
    return limit - _STATIC_SHARED_BYTES


@cache
def _module(family: str, dtype: DType, device: int, width: int, **defines: Any) -> _Module:
    code = sources.source(family, dtype, **defines, WIDTH=width)
    return _Module(code, device, defines.get("THREADS", sources.THREADS))


class Kernels:
    """The kernels of one file as attributes, each running over `n` items on the current stream.

    Arguments are CuPy arrays, `None` for a null pointer, and Python integers and floats, which
    arrive as `Index` and `double`. `sums` is the most that one of them adds up over the grid,
    for each of the `width` columns of a block of vectors.
    """

    _is_cooperative, _shared_bytes = False, 0

    def __init__(
        self, family: str, n: int, dtype: DType, sums: int = 0, width: int = 1, **defines: object
    ) -> None:
        self._module = _module(family, dtype, cupy.cuda.runtime.getDevice(), width, **defines)
        self.most_blocks = max(1, min(-(-n // sources.THREADS), self._module.most_blocks))
        self._leading: tuple[Any, ...] = (n, 0)
        if sums:
            size = self.most_blocks * sums * width * widened(dtype).itemsize
            self._leading = (n, cupy.zeros(_SCRATCH_HEADER_BYTES + size, cupy.uint8))

    def at_half_occupancy(self) -> Self:
        """For kernels whose blocks get in one another's way, at a barrier or in the cache."""
        self.most_blocks = min(self.most_blocks, self._module.most_blocks // 2)
        return self

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        function, resident_blocks = self._module.functions.get(name) or self._module.load(name)
        grid, leading = (min(self.most_blocks, resident_blocks),), self._leading
        block, shared_bytes = (self._module.block_threads,), self._shared_bytes
        is_cooperative = self._is_cooperative
        if shared_bytes and name not in self._module.with_shared_memory:
            self._module.allow_shared_memory(name)

        def launch(*arguments: Any) -> None:
            if not _is_rehearsal.get():
                values = [0 if argument is None else argument for argument in arguments]
                function(grid, block, (*leading, *values), shared_bytes, None, is_cooperative)

        setattr(self, name, launch)
        return launch


def lane_bits_for(wanted: float) -> int:
    return 0 if wanted <= 1 else 5 if wanted > 16 else (math.ceil(wanted) - 1).bit_length()


def lanes_for(wanted: float) -> int:
    """The power of two from 1 to 32 that is next above `wanted`."""
    return 1 << lane_bits_for(wanted)


class RowKernels(Kernels):
    """Kernels in which a group of `lanes` threads shares each row; see `rows.cuh`."""

    def __init__(self, family: str, rows: int, dtype: DType, lanes: int, **defines: Any) -> None:
        super().__init__(family, rows * lanes, dtype, **defines)
        self._leading += (lanes.bit_length() - 1,)


class BlockKernels(Kernels):
    """Kernels that give each of `n` items a thread block, of which `most_blocks` are launched."""

    def __init__(
        self, family: str, n: int, dtype: DType, most_blocks: int, shared_bytes: int, **defines: Any
    ) -> None:
        super().__init__(family, n, dtype, **defines)
        self.most_blocks = max(1, min(n, most_blocks, self._module.most_blocks))
        self._shared_bytes = shared_bytes


class GridKernels(Kernels):
    """For cooperative launches of up to `threads` threads; see `grid.cuh`."""

    _is_cooperative = True

    def __init__(self, family: str, threads: int, dtype: DType, **defines: Any) -> None:
        super().__init__(family, threads, dtype, **defines)
        # A thread's launches follow one another, so they can share one scratch on each device.
        scratches, device = vars(_of_thread), str(self._module.device)
        if device not in scratches:
            size = _SCRATCH_HEADER_BYTES + 4 * self._module.most_blocks
            scratches[device] = cupy.zeros(size, cupy.uint8)
        self._leading = (threads, scratches[device])
