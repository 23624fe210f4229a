"""The processes that share a system, as solvers see them. `distributed/` implements this on MPI."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError

Value = TypeVar("Value")
Messages = dict[int, Array]  # a contiguous array for each of some ranks


class Ranks:
    """One process on its own, for which all of this is trivial. Every method is collective."""

    size, rank = 1, 0
    rank_on_node: int | None = None
    takes_device_buffers = False

    def total(self, backend: Backend, sums: Array) -> None:
        """Complete partial sums in place."""

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def alltoall(self, values: Sequence[Value]) -> list[Value]:
        return list(values)

    def post(self, sends: Messages, receives: Messages) -> Callable[[], object]:
        """Start the messages, and return a function that waits for them."""
        return lambda: None

    def agreeing(self) -> AbstractContextManager[None]:
        """An error on one rank is raised on all, as they leave the outermost of these blocks.

        Inside one, the others do not see it, so nothing there may catch an error and communicate.
        """
        return nullcontext()

    def shared_alike(self, A: Any) -> Any:
        """What `update` was given, as a matrix on these ranks."""
        if ranks_of(A) is not ALONE:
            raise InputError("update cannot swap a DistributedMatrix for a matrix on one process")
        return A

    def sum(self, value: Any) -> Any:
        first, *others = self.gather(value)
        return sum(others, first)

    def max(self, value: Any) -> Any:
        return max(self.gather(value))

    def any(self, flag: object) -> bool:
        return any(self.gather(bool(flag)))

    def join(self, part: Array) -> Array:
        """Small arrays on the host, in the order of the ranks."""
        return part if self.size == 1 else np.concatenate(self.gather(part))

    def require_alike(self, what: str, value: object) -> None:
        """Ranks that asked for different things would wait for one another for ever."""
        first, *others = self.gather(value)
        if any(theirs != first for theirs in others):
            raise InputError(f"the ranks differ in {what}")


ALONE = Ranks()


class SharedMatrix:
    """A user's matrix of which this process holds some consecutive rows."""

    _csr: Csr  # on the host
    _home: str  # where the user kept the rows


def ranks_of(A: Any) -> Ranks:
    """Those that share a `Csr`, or an object that holds one as `_csr`."""
    csr = getattr(A, "_csr", A)
    return csr.halo.ranks if isinstance(csr, Csr) and csr.halo else ALONE
