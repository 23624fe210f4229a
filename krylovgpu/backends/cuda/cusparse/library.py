"""Checked calls into cuSPARSE, its handles, and objects that destroy themselves.

The calls go through ctypes: CuPy does not bind SpSV, and its wrappers refuse to run while a
graph is being recorded.
"""

import ctypes
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
from cuda import pathfinder

from krylovgpu.errors import DeviceError

# By NumPy's type character: the letter in a routine's name, and the `cudaDataType`.
TYPE_LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}
DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}

SUCCESS, ALLOC_FAILED, ZERO_PIVOT = 0, 2, 9


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cusparse").abs_path)
    except pathfinder.DynamicLibNotFoundError as error:
        raise DeviceError(
            "cuSPARSE is not installed. The `cuda13` and `cuda12` extras of krylovgpu bring it."
        ) from error
    library.cusparseGetErrorString.restype = ctypes.c_char_p
    return library


def call(name: str, *arguments: Any, allow: int = SUCCESS) -> int:
    """Call ``cusparse<name>`` and return its status, which is success or `allow`.

    CuPy arrays pass as pointers and Python integers as C `int`; give other types as ctypes.
    """
    routine = getattr(_library(), f"cusparse{name}", None)
    if routine is None:
        raise DeviceError(f"the installed cuSPARSE has no routine cusparse{name}")
    status = routine(
        *(ctypes.c_void_p(a.data.ptr) if isinstance(a, cupy.ndarray) else a for a in arguments)
    )
    if status == ALLOC_FAILED:
        raise MemoryError(f"cusparse{name} could not allocate")
    if status not in (SUCCESS, allow):
        reason = _library().cusparseGetErrorString(status).decode()
        raise DeviceError(f"cusparse{name} failed with status {status}: {reason}")
    return status


class Owned:
    """A descriptor or an info object, destroyed with this Python object. Pass it to `call`."""

    def __init__(self, create: str, destroy: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(create, ctypes.byref(self._as_parameter_), *arguments)
        weakref.finalize(self, call, destroy, self._as_parameter_).atexit = False


# Handles are lent for one call and kept for the life of the process: no two threads ever share
# one, and a recorded graph cannot outlive the handle that it was recorded with.
_idle_handles: defaultdict[int, list[Owned]] = defaultdict(list)


@contextmanager
def handle() -> Iterator[Owned]:
    """A handle of the current device, bound to the current stream."""
    idle = _idle_handles[cupy.cuda.runtime.getDevice()]
    try:
        borrowed = idle.pop()
    except IndexError:
        borrowed = Owned("Create", "Destroy")
    try:
        call("SetStream", borrowed, ctypes.c_void_p(cupy.cuda.get_current_stream().ptr))
        yield borrowed
    finally:
        idle.append(borrowed)


def new_buffer(size: int) -> Any:
    """Work space from CuPy's pool, whose alignment suits every routine."""
    return cupy.empty(max(size, 1), cupy.uint8)
