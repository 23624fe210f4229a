"""Which entries of a vector each rank needs from the others, and their exchange."""

from itertools import accumulate
from typing import Any

import numpy as np
from mpi4py import MPI

from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Backend
from krylovgpu.distributed.communicator import takes_device_buffers
from krylovgpu.distributed.ranks import MpiRanks
from krylovgpu.distributed.rows import Outside


class Halo:
    """The pattern of a rank's entries outside its diagonal block. Making it is collective.

    Attributes
    ----------
    ghosts : array
        The global columns that they use, in order.
    rows, slots : array
        For each entry, its local row and its position among `ghosts`.
    shared : array
        The local rows that other ranks need, rank after rank.
    incoming, outgoing : dict
        For each neighbour, its range of `ghosts`, and of `shared`.
    """

    def __init__(self, ranks: MpiRanks, bounds: Array, outside: Outside) -> None:
        self.ranks, self.bounds, self.rows = ranks, bounds, outside.rows
        self.n = int(bounds[ranks.rank + 1] - bounds[ranks.rank])
        self.ghosts, self.slots = np.unique(outside.columns, return_inverse=True)
        needed = np.split(self.ghosts, np.searchsorted(self.ghosts, bounds[1:-1]))
        asked = ranks.comm.alltoall([part if len(part) else () for part in needed])
        rows = np.concatenate([np.asarray(part, np.int64) for part in asked])
        self.shared = (rows - ranks.first_row).astype(np.int32)
        self.incoming, self.outgoing = _ranges(needed), _ranges(asked)

    def find(self, rows: Array, columns: Array) -> Array:
        """The position of each (local row, global column) among the entries, or −1."""
        if not len(self.rows):
            return np.full(len(rows), -1)
        count = len(self.ghosts)
        slots = np.minimum(np.searchsorted(self.ghosts, columns), count - 1)
        keys, wanted = self.rows * count + self.slots, rows * count + slots
        positions = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(
            (keys[positions] == wanted) & (self.ghosts[slots] == columns), positions, -1
        )


def _ranges(parts: list[Any]) -> dict[int, slice]:
    ends = enumerate(zip(parts, accumulate(map(len, parts)), strict=True))
    return {rank: slice(end - len(part), end) for rank, (part, end) in ends if len(part)}


class Exchange:
    """For vectors of one type. `shared` holds the rows to send, in the solver's numbering."""

    def __init__(self, halo: Halo, backend: Backend, shared: Array, dtype: DType) -> None:
        self._halo, self._shared, direct = halo, shared, takes_device_buffers()
        self._kernels = backend.kernels(Vectors, len(shared), dtype, sums=0)
        self._outbox = backend.pinned_buffer(len(shared), dtype, direct)
        self._inbox = backend.pinned_buffer(len(halo.ghosts), dtype, direct)
        self._requests: list[Any] = []

    def begin(self, x: Array) -> None:
        halo, comm = self._halo, self._halo.ranks.comm
        self._kernels.gather(self._shared, x, self._outbox.array)
        # This waits for the device, which is then also done with the last values received.
        sent, received = self._outbox.to_buffer(), self._inbox.buffer
        self._requests = [comm.Irecv(received[part], rank) for rank, part in halo.incoming.items()]
        self._requests += [comm.Isend(sent[part], rank) for rank, part in halo.outgoing.items()]

    def finish(self) -> Array:
        """The vector's entries at the ghosts."""
        MPI.Request.Waitall(self._requests)
        return self._inbox.from_buffer()
