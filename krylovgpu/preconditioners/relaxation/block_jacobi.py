"""Scaling by small dense diagonal blocks."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.block_size import check_block_size, settle_block_size
from krylovgpu.preconditioners.options import Preconditioner

_LARGEST_BLOCK = 64
_REMEDY = "The diagonal block that holds this row is singular; try another block_size."


@dataclass(frozen=True, repr=False)
class BlockJacobi(Preconditioner):
    """Multiplies by the inverses of the diagonal blocks, which are formed with pivoting.

    Parameters
    ----------
    block_size : int, optional
        At most 64; the last block may be shorter. By default that of a BSR matrix, or the size
        from 2 to 8 that fits the pattern best.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.BlockJacobi(block_size=2).build([[0, 2, 9], [4, 0, 9], [9, 9, 5]]) @ [1, 1, 1]
    array([0.25, 0.5 , 0.2 ])
    """

    block_size: int | None = None

    def __post_init__(self) -> None:
        check_block_size(self.block_size, _LARGEST_BLOCK)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        size, notes = settle_block_size(backend, csr, self.block_size, _LARGEST_BLOCK)
        inverse = _BlockScaling(backend, csr, size)
        inverse.label, inverse.notes = repr(replace(self, block_size=size)), notes
        return inverse


class _BlockScaling(Operator):
    def __init__(self, backend: Backend, csr: Csr, size: int) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        self._size, self._blocks = size, InverseBlocks(backend, csr, size, "BlockJacobi")
        self._inverses = self._invert(csr)

    def bind(self, width: int = 1) -> Apply:
        kernels = self.backend.kernels(Vectors, self.n, self.dtype, 0, width)
        return partial(kernels.multiply_blocks, self._size, self._inverses)

    def adjoint(self) -> Operator:
        xp, size, mirrored = self.backend.xp, self._size, copy(self)
        padded = xp.pad(self._inverses.reshape(size, self.n), [(0, 0), (0, -self.n % size)])
        transposed = padded.reshape(size, -1, size).T.reshape(size, -1)
        mirrored._inverses = transposed[:, : self.n].conj().ravel()
        return mirrored

    def stage(self, csr: Csr) -> Commit:
        return partial(self.backend.xp.copyto, self._inverses, self._invert(csr))

    def _invert(self, csr: Csr) -> Array:
        return self._blocks.of(csr).T.ravel()


class InverseBlocks:
    """The inverses of the diagonal blocks, for any values on one pattern."""

    def __init__(self, backend: Backend, csr: Csr, size: int, user: str) -> None:
        self.backend, self._size, self._user = backend, size, user
        rows = backend.xp.arange(csr.n, dtype=np.int32)
        self._positions = backend.xp.column_stack(
            [backend.locate(csr, rows, rows - rows % size + c) for c in range(size)]
        )

    def matrix_of(self, csr: Csr) -> Csr:
        """For whole blocks."""
        xp, size = self.backend.xp, self._size
        entries = xp.arange(csr.n * size + 1, dtype=np.int32)
        columns = entries[:-1] // size**2 * size + entries[:-1] % size
        return Csr.ours(entries[::size].copy(), columns, self.of(csr).ravel(), csr.n, size)

    def of(self, csr: Csr) -> Array:
        """Gauss-Jordan elimination on all blocks at once; a short last one is padded with ones."""
        xp, size, count = self.backend.xp, self._size, -(-csr.n // self._size)
        work = xp.tile(xp.eye(size, dtype=csr.dtype), (count, 1, 2))
        rows = work.reshape(count * size, 2 * size)[: csr.n]
        rows[:, :size] = self.backend.take(csr.values, self._positions)
        every = xp.arange(count)
        for c in range(size if count else 0):
            largest = c + xp.abs(work[:, c:, c]).argmax(axis=1)
            pivot_rows = work[every, largest]
            work[every, largest] = work[:, c].copy()
            with np.errstate(all="ignore"):
                pivot_rows = pivot_rows / pivot_rows[:, c : c + 1]
                work -= work[:, :, c : c + 1] * pivot_rows[:, None, :]
            work[:, c] = pivot_rows
            failed = first_true(~xp.isfinite(work).all(axis=(1, 2)))
            if failed is not None:
                raise zero_pivot(self._user, failed * size + c, "numerical", _REMEDY)
        return rows[:, size:]
