"""Devices: naming them, choosing one, and moving arrays between them.

A back end is imported on first use, so that neither Numba nor CuPy slows `import krylovgpu`.
"""

import re
from functools import cache, lru_cache
from typing import Any

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cuda import probe
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import DeviceError, InputError

# Below this, a CPU solve is over before a GPU has started up.
GPU_FROM_ENTRIES = 500_000


def home_of(operand: Any) -> str:
    """The device that holds an array, a sparse matrix or an operator."""
    if not _is_from_cupy(operand.__class__):
        return "cpu"
    # The `data` of an array or a sparse matrix knows its GPU; an operator uses the current one.
    return f"cuda:{operand.data.device.id}" if hasattr(operand, "get") else "cuda"


@lru_cache
def _is_from_cupy(kind: type) -> bool:
    return any(base.__module__.startswith("cupy") for base in kind.__mro__)


def choose(device: str, home: str, entries: int, rank_on_node: int | None = None) -> Backend:
    """The back end for `device`; ``"auto"`` goes by where the matrix is and by its size.

    Where any GPU will do, the MPI ranks of a node take its GPUs in turn.
    """
    if device == "auto":
        worth_moving = home == "cpu" and entries >= GPU_FROM_ENTRIES and probe.obstacle() is None
        device = "cuda" if worth_moving else home
    elif device == "cuda" and home != "cpu":
        device = home
    if device == "cuda" and rank_on_node is not None and probe.obstacle() is None:
        device = f"cuda:{rank_on_node % probe.device_count()}"
    return get(device)


def get(device: str) -> Backend:
    """The back end for ``"cpu"``, ``"cuda"`` (the current GPU) or ``"cuda:N"``."""
    if device == "cpu":
        return _cpu()
    match = re.fullmatch(r"cuda(?::([0-9]+))?", device) if isinstance(device, str) else None
    if match is None:
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if obstacle := probe.obstacle():
        raise DeviceError(f"device={device!r} cannot be used: {obstacle}")
    return _cuda(probe.current_device() if match[1] is None else int(match[1]))


def deliver(backend: Backend, array: Array, home: str) -> Array:
    """Hand an array of `backend` over to the device on which the caller keeps data."""
    if home == backend.name:
        return array
    if home == "cpu":
        return backend.to_host(array)
    target = get(home)
    with target.active():
        return target.adopt(array)


def first_true(mask: Array) -> int | None:
    if home_of(mask) == "cpu":
        return int(mask.argmax()) if mask.any() else None
    from krylovgpu.backends.cuda import searching

    with mask.device:
        return searching.first_true(mask)


def limit_cpu_threads(count: int) -> None:
    """For this process from now on, unless the user has set `NUMBA_NUM_THREADS`."""
    from krylovgpu.backends.cpu.threads import limit

    limit(count)


def describe_devices() -> dict[str, str]:
    """What each device is or, for a GPU, why there is none to use."""
    from krylovgpu.backends.cpu.threads import describe

    return {"cpu": describe(), **probe.describe()}


@cache
def _cpu() -> Backend:
    from krylovgpu.backends.cpu.backend import CpuBackend

    return CpuBackend()


@cache
def _cuda(index: int) -> Backend:
    from krylovgpu.backends.cuda.backend import CudaBackend

    return CudaBackend(index)


def assignment() -> Any:
    """The module that matches rows to columns, which is work for the host whatever the device."""
    from krylovgpu.backends.cpu import assignment

    return assignment
