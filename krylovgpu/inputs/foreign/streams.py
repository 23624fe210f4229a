"""Working on another library's CUDA stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from krylovgpu import backends
from krylovgpu.backends.protocol import Backend


@dataclass(frozen=True)
class _Stream:
    """An address under the CUDA stream protocol."""

    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


@contextmanager
def on_stream(backend: Backend, address: Callable[[], int]) -> Iterator[None]:
    """`backend.active()`, on that stream. The host has no streams, and does not ask for one."""
    if backend.shares_host_memory:
        with backend.active():
            yield
    else:
        # A stream is entered on its own device, and `active` must end by waiting for that stream.
        with backend.active(), _wrapped(backend.name, address()), backend.active():
            yield


@cache
def _wrapped(device: str, address: int) -> Any:
    return backends.get(device).xp.cuda.Stream.from_external(_Stream(address))
