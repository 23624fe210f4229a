"""Our own copy of the user's communicator, and what its ranks know of their node."""

import ctypes
import os
from functools import cache
from typing import Any, NamedTuple

from mpi4py import MPI

from krylovgpu import backends
from krylovgpu.errors import InputError


class Private(NamedTuple):
    comm: Any  # on which no message of the user's can meet one of ours
    rank_on_node: int


def private(comm: Any) -> Private:
    """Collective the first time. The copy is freed with the user's communicator."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise InputError(f"comm must be an mpi4py communicator that holds this rank, not {comm!r}")
    found = comm.Get_attr(_key())
    if found is None:
        found = Private(comm.Dup(), _share_node(comm))
        comm.Set_attr(_key(), found)
    return found


@cache
def _key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, found: found.comm.Free())


def _share_node(comm: Any) -> int:
    """Share the cores among the ranks that may run on them; return this rank's number there."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    everywhere = set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else everywhere
    rivals, rank = sum(bool(cores & theirs) for theirs in node.allgather(cores)), node.rank
    node.Free()
    backends.limit_cpu_threads(max(1, len(cores) // rivals))
    return rank


@cache
def takes_device_buffers() -> bool:
    """What the MPI library says of itself, unless `KRYLOVGPU_CUDA_AWARE_MPI` is 0 or 1."""
    setting = os.environ.get("KRYLOVGPU_CUDA_AWARE_MPI")
    if setting in ("0", "1"):
        return setting == "1"
    if setting:
        raise InputError(f"KRYLOVGPU_CUDA_AWARE_MPI must be 0 or 1, not {setting!r}")
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query())
