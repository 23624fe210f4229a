"""Checked calls into cuSPARSE, its handles, and objects that destroy themselves.

The calls go through ctypes: CuPy does not bind SpSV, and its wrappers refuse to run while a
graph is being recorded.
"""

import ctypes
import weakref
from collections import defaultdict
from functools import cache
from typing import Any

import cupy
import numpy as np
from cuda import pathfinder

from krylovgpu.backends.arrays import DType
from krylovgpu.backends.cuda.graph import RECORDING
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
    with RECORDING:
        status = routine(
            *(ctypes.c_void_p(a.data.ptr) if isinstance(a, cupy.ndarray) else a for a in arguments)
        )
    if status == ALLOC_FAILED:
        raise MemoryError(f"cusparse{name} could not allocate")
    if status not in (SUCCESS, allow):
        reason = _library().cusparseGetErrorString(status).decode()
        raise DeviceError(f"cusparse{name} failed with status {status}: {reason}")
    return status


_idle_handles: defaultdict[int, list[ctypes.c_void_p]] = defaultdict(list)


class Handle:
    """A handle of the current device, for one plan or factorisation alone.

    An info object frees its memory through the handle that analysed it, on whatever stream that is
    bound to at the time. So handles are not shared, outlive what they made, and rest on the default
    stream between calls. They are slow to create, so a used one waits for the next owner.
    """

    def __init__(self) -> None:
        idle = _idle_handles[cupy.cuda.runtime.getDevice()]
        try:
            self._pointer = idle.pop()
        except IndexError:
            self._pointer = ctypes.c_void_p()
            call("Create", ctypes.byref(self._pointer))
        weakref.finalize(self, idle.append, self._pointer).atexit = False

    def call(self, name: str, *arguments: Any, allow: int = SUCCESS) -> int:
        """Call a routine that takes a handle first, on the current stream."""
        call("SetStream", self._pointer, ctypes.c_void_p(cupy.cuda.get_current_stream().ptr))
        try:
            return call(name, self._pointer, *arguments, allow=allow)
        finally:
            call("SetStream", self._pointer, None)


class Owned:
    """A descriptor or an info object, destroyed with this Python object. Pass it to `call`."""

    def __init__(self, handle: Handle, create: str, destroy: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(create, ctypes.byref(self._as_parameter_), *arguments)
        weakref.finalize(self, _destroy, destroy, self._as_parameter_, handle).atexit = False


def _destroy(routine: str, pointer: ctypes.c_void_p, kept_until_now: Handle) -> None:
    call(routine, pointer)


def on_host(value: complex, dtype: DType) -> ctypes.c_void_p:
    """A pointer to a scalar, which it keeps alive."""
    return np.full(1, value, dtype).ctypes.data_as(ctypes.c_void_p)


def new_buffer(size: int) -> Any:
    """Work space from CuPy's pool, whose alignment suits every routine."""
    return cupy.empty(max(size, 1), cupy.uint8)
