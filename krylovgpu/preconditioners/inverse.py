"""A preconditioner as solvers see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from krylovgpu.backends.protocol import Array, Csr

Commit: TypeAlias = Callable[[], None]


class Inverse(ABC):
    """An approximation of ``A⁻¹`` on one back end, in one value type."""

    label = ""  # as in `Result.method`
    notes: tuple[str, ...] = ()
    capturable = True  # `apply` only launches kernels, always on the same buffers
    # A pointwise inverse is applied inside the solvers' own kernels; no diagonal means identity.
    pointwise = False
    diagonal: Array = None

    @abstractmethod
    def apply(self, r: Array, z: Array) -> None:
        """``z = M r``, for distinct contiguous vectors."""

    def stage(self, csr: Csr) -> Commit:
        """Do all of an update that can fail, and return the rest. By default nothing changes."""
        return lambda: None
