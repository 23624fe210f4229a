"""Between one rank and all of them. These alone put something of the global length on a rank."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.distributed.matrix import DistributedMatrix
from krylovgpu.distributed.ranks import MpiRanks
from krylovgpu.distributed.rows import checked_rows
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import square_size
from krylovgpu.inputs.vectors import Vectors, as_array


def scatter_matrix(
    A: Any, comm: Any = MPI.COMM_WORLD, *, root: int = 0, counts: Sequence[int] | None = None
) -> DistributedMatrix:
    """Share out a sparse matrix that `root` holds; the other ranks may pass `None`.

    `counts` gives each rank's number of rows. By default the ranks get equally many entries.
    """
    ranks, parts = MpiRanks(comm), None
    with ranks.agreeing():
        if _is_root(ranks, root):
            whole, _ = checked_rows(A, "A")
            square_size("A", whole.shape)
            parts = [
                whole[first:end] for first, end in pairwise(_bounds(whole, counts, ranks.size))
            ]
    return DistributedMatrix(pkl5.Intracomm(ranks.comm).scatter(parts, root), comm)


def scatter_vector(b: Any, A: DistributedMatrix, *, root: int = 0) -> Array:
    """Each rank's rows of a vector or a block that `root` holds, shared out as those of `A`."""
    if not isinstance(A, DistributedMatrix):
        raise InputError(f"A must be a DistributedMatrix, not {type(A).__name__}")
    ranks, parts = A._ranks, None
    with ranks.agreeing():
        if _is_root(ranks, root):
            whole = backends.get("cpu").adopt(Vectors.checked("b", b, A.shape[0]).array)
            parts = np.split(whole, A._bounds[1:-1])
    return np.array(pkl5.Intracomm(ranks.comm).scatter(parts, root))


def gather_vector(x: Any, comm: Any = MPI.COMM_WORLD, *, root: int = 0) -> Array:
    """The ranks' parts of a vector or a block, joined in a NumPy array on `root`; else `None`."""
    ranks = MpiRanks(comm)
    with ranks.agreeing():
        is_root, part = _is_root(ranks, root), backends.get("cpu").adopt(as_array("x", x))
        if part.ndim not in (1, 2):
            raise InputError(f"x has shape {part.shape}; it must be a vector or a block")
    ranks.require_alike("the number of columns in x", part.shape[1:])
    parts = pkl5.Intracomm(ranks.comm).gather(part, root)
    return np.concatenate(parts) if is_root and parts else None


def _is_root(ranks: MpiRanks, root: int) -> bool:
    ranks.require_alike("root", options.count("root", root, least=0, most=ranks.size - 1))
    return root == ranks.rank


def _bounds(A: Any, counts: Sequence[int] | None, size: int) -> list[int]:
    n = A.shape[0]
    if counts is None:
        work = A.indptr + np.arange(n + 1)  # so that empty rows are shared out too
        return np.searchsorted(work, np.linspace(0, work[-1], size + 1)).tolist()
    counts = [options.count("each of counts", count, least=0) for count in np.ravel(counts)]
    if len(counts) != size or sum(counts) != n:
        raise InputError(f"counts must be {size} numbers that add up to {n}, not {counts}")
    return [0, *accumulate(counts)]
