"""A matrix whose rows are shared out among MPI ranks."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.backends.ranks import SharedMatrix
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.backends.shared.rows import from_global_columns
from krylovgpu.backends.shared.storage import store
from krylovgpu.distributed.ranks import MpiRanks
from krylovgpu.distributed.rows import checked_rows, require_finite
from krylovgpu.errors import InputError
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.sparse.algebra import diagonal_block


class DistributedMatrix(SharedMatrix):
    """Each rank's consecutive rows of a square matrix, in the order of the ranks.

    Making one is collective, and so is every call of a solver that has been given one.

    Parameters
    ----------
    local_rows : SciPy or CuPy sparse matrix of shape (rows of this rank, all columns)
        With global column indices, of 32 or 64 bits. It is copied. A rank may have no rows.
    comm : mpi4py communicator
        The ranks that share the matrix.

    Attributes
    ----------
    shape : tuple of int
        That of the whole matrix.
    rows : range
        This rank's rows, which are also its part of `b` and of `x`.
    dtype : numpy.dtype
        The value type.
    nnz : int
        The number of stored entries on all ranks together.
    comm : mpi4py communicator
        The ranks that share the matrix.
    """

    def __init__(self, local_rows: Any, comm: Any = MPI.COMM_WORLD) -> None:
        self.comm, self._ranks = comm, MpiRanks(comm)
        ranks = self._ranks
        with ranks.agreeing():
            rows, self._home = checked_rows(local_rows)
        heights, widths, types = zip(*ranks.gather((*rows.shape, rows.dtype)), strict=True)
        self._bounds = bounds = np.cumsum([0, *heights], dtype=np.int64)
        self.shape, self.dtype = (int(bounds[-1]),) * 2, np.result_type(*types)
        for rank, width in enumerate(widths):
            if width != self.shape[0] and heights[rank]:
                raise InputError(
                    f"local_rows has {width} columns on rank {rank}, but the ranks have "
                    f"{self.shape[0]} rows in all; give it the shape (own rows, all columns)"
                )
        self.rows = range(int(bounds[ranks.rank]), int(bounds[ranks.rank + 1]))
        ranks.first_row = self.rows.start
        with ranks.agreeing():
            require_finite(rows, self.rows.start)
            values = rows.data.astype(self.dtype, copy=False)
            self._csr = from_global_columns(Halo(ranks, bounds), rows.indptr, rows.indices, values)
        self.nnz = ranks.sum(self._csr.nnz)

    def diagonal_block(self) -> sp.csr_array:
        """A copy of this rank's rows in its own columns, for a preconditioner of your own."""
        backend = backends.get("cpu")
        return backend.to_sparse(diagonal_block(backend, self._csr))

    def __matmul__(self, x: Any) -> Array:
        """This rank's part of the product, from its part of `x`. It sets up each time."""
        ranks, backend = self._ranks, backends.get("cpu")
        with ranks.agreeing():
            given = Vectors.checked("x", x, len(self.rows))
            ranks.require_alike("the number of columns in x", given.count)
            dtype = np.result_type(self.dtype, *ranks.gather(given.dtype))
            multiply = store(backend, self._csr.astype(dtype)).bind()
            columns = given.columns(backend, dtype)
            products = np.empty_like(columns)
            for column, product in zip(columns, products, strict=True):
                multiply(column, product)
            return given.like(backend, products)

    def __deepcopy__(self, _: object) -> "DistributedMatrix":
        return self  # it never changes

    def __reduce__(self) -> tuple[Any, ...]:
        raise InputError("a DistributedMatrix belongs to its communicator, and cannot be pickled")

    def __repr__(self) -> str:
        return (
            f"<DistributedMatrix of {self.shape[0]:,} rows and {self.nnz:,} entries, {self.dtype}, "
            f"on {self._ranks.size} ranks; rank {self._ranks.rank} has {len(self.rows):,} rows "
            f"from row {self.rows.start:,}>"
        )
