"""Other libraries' memory as NumPy or CuPy arrays, through DLPack."""

from typing import Any

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.errors import InputError

# DLPack's numbers for kinds of memory.
_HOST, _CUDA, _PINNED_HOST, _CUDA_MANAGED = 1, 2, 3, 13


def view(name: str, exporter: Any) -> Array:
    """The memory of `exporter`, once the work that its library has queued on it is done.

    The exporter makes our stream wait for its own, and `active` makes the host wait for ours. So
    the view can be read from any stream or device.
    """
    try:
        backend = backends.get(_device_of(exporter))
        with backend.active():
            return backend.xp.from_dlpack(exporter)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a plain array of numbers on the CPU or on one NVIDIA GPU: {error}"
        ) from error


def _device_of(exporter: Any) -> str:
    kind, index = exporter.__dlpack_device__()
    if kind in (_HOST, _PINNED_HOST):
        return "cpu"
    if kind in (_CUDA, _CUDA_MANAGED):
        return f"cuda:{index}"
    raise BufferError(f"it is on {exporter.device}")
