"""How much memory the process holds, and the most that a piece of work takes."""

import ctypes
import gc
import mmap
import platform
import sys
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Answer = TypeVar("Answer")


class _Mallinfo(ctypes.Structure):
    _fields_ = (
        ("before_mapped", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),  # hblkhd
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),  # uordblks
        ("after_in_use", ctypes.c_size_t * 2),
    )


def held(device: str) -> dict[str, int]:
    """What is left once garbage is collected and the allocators have emptied their caches."""
    gc.collect()
    on_gpu = {} if device == "cpu" else _held_by_cuda()
    sys._clear_type_cache()
    return {"python_blocks": sys.getallocatedblocks(), **_held_by_glibc(), **on_gpu}


def _held_by_glibc() -> dict[str, int]:
    """The heap holds NumPy's arrays, and the host's side of graphs, streams and handles."""
    if platform.libc_ver()[0] != "glibc" or not hasattr(libc := ctypes.CDLL(None), "mallinfo2"):
        return {}
    libc.malloc_trim(0)
    libc.mallinfo2.restype = _Mallinfo
    heap = libc.mallinfo2()
    resident_pages = int(Path("/proc/self/statm").read_text("ascii").split()[1])
    return {"rss_bytes": resident_pages * mmap.PAGESIZE, "heap_bytes": heap.in_use + heap.mapped}


def _held_by_cuda() -> dict[str, int]:
    import cupy

    cupy.cuda.Device().synchronize()
    cupy.cuda.alloc_pinned_memory(1)  # lets go of the buffers of finished copies
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    free, total = cupy.cuda.runtime.memGetInfo()
    # The pinned pool does not count what it has handed out.
    pinned = [each for each in gc.get_objects() if type(each) is cupy.cuda.PinnedMemory]
    return {
        "pool_bytes": pool.used_bytes(),
        "pinned_bytes": sum(block.size for block in pinned),
        "driver_bytes": total - free,
    }


def peak(device: str, work: Callable[[], Answer]) -> tuple[int, Answer]:
    """The most bytes that `work` holds at once, and its answer.

    That is of CuPy's pool on a GPU, and of Python's, NumPy's and Numba's allocations on the CPU.
    """
    if device != "cpu":
        return _peak_of_pool(work)
    tracemalloc.start()
    try:
        answer = work()
        return tracemalloc.get_traced_memory()[1], answer
    finally:
        tracemalloc.stop()


def _peak_of_pool(work: Callable[[], Answer]) -> tuple[int, Answer]:
    import cupy

    class Watcher(cupy.cuda.MemoryHook):
        held = peak = 0

        def malloc_postprocess(self, mem_size: int, **_: Any) -> None:
            self.held += mem_size
            self.peak = max(self.peak, self.held)

        def free_postprocess(self, mem_size: int, **_: Any) -> None:
            self.held -= mem_size

    gc.collect()  # or older arrays, freed on the way, would be taken off
    with Watcher() as watcher:
        answer = work()
    return watcher.peak, answer
