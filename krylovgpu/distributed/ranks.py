"""Sums, messages and errors across the ranks of a communicator."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ALONE, Messages, Ranks, Value, ranks_of
from krylovgpu.distributed.communicator import private, require_alive, takes_device_buffers
from krylovgpu.errors import FIRST_ROW, InputError, KrylovError


class _FailedElsewhere(BaseException):
    """Carries another rank's error past this rank's handlers, which would reword it."""


class MpiRanks(Ranks):
    """A rank that fails inside `agreeing` goes straight to the end of that block, and votes there.

    The others vote before each communication, so they hear of it before they can wait for it.
    """

    def __init__(self, comm: Any) -> None:
        self.users_comm, self._private = comm, private(comm)
        self.size, self.rank, self.first_row = comm.size, comm.rank, 0
        self.rank_on_node = self._private.rank_on_node
        with self.agreeing():
            self.takes_device_buffers = takes_device_buffers()

    @property
    def comm(self) -> Any:
        """For one communication, which all ranks are about to make."""
        require_alive(self._private.comm)
        if self._private.is_agreeing and (error := self._vote(None)):
            raise _FailedElsewhere(error)
        return self._private.comm

    def total(self, backend: Backend, sums: Array) -> None:
        # The host loop waits for these few numbers anyway.
        on_host = backend.to_host(sums)
        self.comm.Allreduce(MPI.IN_PLACE, on_host)
        if on_host is not sums:
            backend.assign(sums, on_host)

    def gather(self, value: Value) -> list[Value]:
        return self.comm.allgather(value)

    def alltoall(self, values: Sequence[Value]) -> list[Value]:
        return self.comm.alltoall(values)

    def post(self, sends: Messages, receives: Messages) -> Callable[[], object]:
        comm = self.comm
        requests = [comm.Irecv([part, MPI.BYTE], rank) for rank, part in receives.items()]
        requests += [comm.Isend([part, MPI.BYTE], rank) for rank, part in sends.items()]
        return partial(MPI.Request.Waitall, requests)

    def shared_alike(self, A: Any) -> Any:
        from krylovgpu.distributed.matrix import DistributedMatrix  # which imports this

        theirs = ranks_of(A)
        kinds = self.gather(theirs is ALONE)
        if any(kinds) != all(kinds):
            raise InputError("only some of the ranks gave update a DistributedMatrix")
        if isinstance(theirs, MpiRanks) and theirs._private is not self._private:
            raise InputError("update needs a DistributedMatrix on the same communicator")
        return DistributedMatrix(A, self.users_comm) if all(kinds) else A

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """The error of the first rank that has one wins. Its rows are global ones."""
        state, token, mine = self._private, FIRST_ROW.set(self.first_row), None
        is_outermost, state.is_agreeing = not state.is_agreeing, True
        try:
            require_alive(state.comm)
            yield
        except _FailedElsewhere as theirs:
            if is_outermost:
                raise theirs.args[0] from None
            raise
        except Exception as error:
            if not (is_outermost and state.comm) or MPI.Is_finalized():
                raise
            mine = error
        finally:
            state.is_agreeing = not is_outermost
            FIRST_ROW.reset(token)
        if is_outermost and (first := self._vote(mine)):
            try:
                raise first from mine
            finally:
                del first, mine  # or a cycle would keep the arrays of the failed set-up alive

    def _vote(self, mine: Exception | None) -> Exception | None:
        comm, lowest = self._private.comm, np.array(self.size if mine is None else self.rank)
        comm.Allreduce(MPI.IN_PLACE, lowest, MPI.MIN)
        if (first := int(lowest)) == self.size:
            return None
        return comm.bcast(_portable(mine, first) if first == self.rank else None, first)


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
