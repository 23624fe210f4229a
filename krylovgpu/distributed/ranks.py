"""Sums and errors across the ranks of a communicator."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks, Value
from krylovgpu.distributed.communicator import private
from krylovgpu.errors import FIRST_ROW, KrylovError


class MpiRanks(Ranks):
    def __init__(self, comm: Any) -> None:
        self.comm, self.rank_on_node = private(comm)
        self.size, self.rank = self.comm.size, self.comm.rank
        self.first_row = 0

    def total(self, backend: Backend, sums: Array) -> None:
        # The host loop waits for these few numbers anyway.
        on_host = backend.to_host(sums)
        self.comm.Allreduce(MPI.IN_PLACE, on_host)
        if on_host is not sums:
            backend.assign(sums, on_host)

    def gather(self, value: Value) -> list[Value]:
        return self.comm.allgather(value)

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """The error of the first rank that has one wins. Its rows are global ones."""
        token = FIRST_ROW.set(self.first_row)
        try:
            yield
        except Exception as error:
            self._raise_first(error)
        else:
            self._raise_first(None)
        finally:
            FIRST_ROW.reset(token)

    def _raise_first(self, mine: Exception | None) -> None:
        first = self.comm.allreduce(self.size if mine is None else self.rank, MPI.MIN)
        if first == self.size:
            return
        error = self.comm.bcast(_portable(mine, first) if first == self.rank else None, first)
        raise error from (mine if first == self.rank else None)


def _portable(error: Any, rank: int) -> Exception:
    """A copy that the other ranks are sure to be able to load, and that names its rank."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        kind = MemoryError if isinstance(error, MemoryError) else RuntimeError
        copy = kind(f"{type(error).__name__}: {error}")
    if isinstance(copy, KrylovError | MemoryError) and len(copy.args) == 1:
        copy.args = (f"on rank {rank}: {copy.args[0]}",)
    else:
        copy.add_note(f"This was raised on rank {rank}.")
    return copy
