"""A matrix whose rows are shared out among MPI ranks."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.backends.ranks import SharedMatrix
from krylovgpu.distributed.coupling import OffDiagonal
from krylovgpu.distributed.halo import Halo
from krylovgpu.distributed.ranks import MpiRanks
from krylovgpu.distributed.rows import checked_rows, split
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.operators.given import Stored


class DistributedMatrix(SharedMatrix):
    """Each rank's consecutive rows of a square matrix, in the order of the ranks.

    Making one is collective, and so is every call of a solver that has been given one.

    Parameters
    ----------
    local_rows : SciPy or CuPy sparse matrix of shape (rows of this rank, all columns)
        With global column indices, of 32 or 64 bits. It is copied. A rank may have no rows.
    comm : mpi4py communicator

    Attributes
    ----------
    shape : tuple of int
        That of the whole matrix.
    rows : range
        This rank's rows, which are also its part of `b` and of `x`.
    dtype, nnz, comm
    """

    _ranks: MpiRanks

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
            self._block, outside = split(rows, self.rows, self.dtype)
        self._coupling = OffDiagonal(Halo(ranks, bounds, outside), outside.values)
        self.nnz = sum(ranks.gather(self._block.nnz + len(outside.values)))

    def diagonal_block(self) -> sp.csr_array:
        """A copy of this rank's rows in its own columns, which is what preconditioners see."""
        return self._block.copy()

    def __matmul__(self, x: Any) -> Array:
        """This rank's part of the product, from its part of `x`. It sets up each time."""
        ranks, backend = self._ranks, backends.get("cpu")
        with ranks.agreeing():
            given = Vectors.checked("x", x, len(self.rows))
        counts, types = zip(*ranks.gather((given.count, given.dtype)), strict=True)
        if len(set(counts)) > 1:
            raise InputError("the ranks differ in the number of columns in x")
        dtype = np.result_type(self.dtype, *types)
        block = Stored(backend, StoredMatrix("A", self._block).to_csr(backend).astype(dtype))
        multiply = self._coupling.product(backend, dtype, None)(block).bind()
        columns = given.columns(backend, dtype)
        products = np.empty_like(columns)
        for column, product in zip(columns, products, strict=True):
            multiply(column, product)
        return given.like(backend, products)

    def _like(self, given: Any) -> "DistributedMatrix":
        kinds = self._ranks.gather(isinstance(given, DistributedMatrix))
        if any(kinds) != all(kinds):
            raise InputError("only some of the ranks gave update a DistributedMatrix")
        new = given if all(kinds) else DistributedMatrix(given, self.comm)
        if not np.array_equal(new._bounds, self._bounds):
            raise InputError("update needs the rows shared out among the ranks as they were")
        return new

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
