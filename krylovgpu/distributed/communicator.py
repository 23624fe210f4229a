"""Our own copy of the user's communicator, and what its ranks know of their node."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from mpi4py import MPI

from krylovgpu import backends
from krylovgpu.errors import InputError

# As the launchers of Open MPI, MPICH, MVAPICH, HPE, Flux and Slurm set it. Slurm's comes last,
# since under another launcher it numbers that launcher's own processes.
_RANK_ON_NODE = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
)
# From these versions on, `MPIX_Query_cuda_support` tells whether device buffers work in this run.
# Open MPI 4 tells only how it was built, and says yes where a message would crash.
_TRUSTED_FROM = {"Open MPI": (5, 0), "MPICH": (4, 0)}


@dataclass
class Private:
    comm: Any  # on which no message of the user's can meet one of ours
    rank_on_node: int
    is_agreeing: bool = False


def private(comm: Any) -> Private:
    """Collective the first time. The copy is freed with the user's communicator."""
    if not isinstance(comm, MPI.Intracomm):
        raise InputError(f"comm must be an mpi4py communicator that holds this rank, not {comm!r}")
    require_alive(comm)
    found = comm.Get_attr(_key())
    if found is None:
        found = Private(comm.Dup(), _share_node(comm))
        comm.Set_attr(_key(), found)
    return found


def require_alive(comm: Any) -> None:
    if not comm or MPI.Is_finalized():
        cause = "MPI has been finalized" if comm else "has been freed, or does not hold this rank"
        raise InputError(
            f"the communicator {'cannot be used: ' if comm else ''}{cause}. Keep it for as long as "
            "a DistributedMatrix, or anything built on one, is in use."
        )


@cache
def _key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, found: found.comm.Free())


def _share_node(comm: Any) -> int:
    """Share the cores among the ranks that may run on them; return this process's number there.

    That is among all processes of the job, which may be solving on other communicators.
    """
    node = comm.Split_type(MPI.COMM_TYPE_SHARED, MPI.COMM_WORLD.rank)
    everywhere = set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else everywhere
    rivals, rank = sum(bool(cores & theirs) for theirs in node.allgather(cores)), node.rank
    node.Free()
    backends.limit_cpu_threads(max(1, len(cores) // rivals))
    if comm.size == MPI.COMM_WORLD.size:
        return rank
    known = (int(os.environ[name]) for name in _RANK_ON_NODE if name in os.environ)
    return next(known, MPI.COMM_WORLD.rank)


def takes_device_buffers() -> bool:
    """Only if the MPI library is sure of it, unless `KRYLOVGPU_CUDA_AWARE_MPI` is 0 or 1."""
    setting = os.environ.get("KRYLOVGPU_CUDA_AWARE_MPI")
    if setting in ("0", "1"):
        return setting == "1"
    if setting:
        raise InputError(f"KRYLOVGPU_CUDA_AWARE_MPI must be 0 or 1, not {setting!r}")
    return query_is_trusted(*MPI.get_vendor()) and _says_it_is_cuda_aware()


def query_is_trusted(vendor: str, version: tuple[int, ...]) -> bool:
    return vendor in _TRUSTED_FROM and version >= _TRUSTED_FROM[vendor]


@cache
def _says_it_is_cuda_aware() -> bool:
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query() == 1)
