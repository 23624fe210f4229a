"""A level whose matrix is stored by blocks, one for each pair of nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Nodes
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.level import Level, ScalarLevel
from krylovgpu.preconditioners.amg.spectrum import largest_eigenvalue

_SAFETY = 1.1  # the estimate is from below


class _DiagonalBlocks(NamedTuple):
    roots: Array  # with the ghosts
    diagonal: Array
    inverses: Array  # as for `Vectors.multiply_blocks`


class BlockLevel(Level):
    """If `is_estimated`, the weights are block Jacobi's over its largest eigenvalue; else ℓ1's.

    On solids the ℓ1 sums are far above the spectrum, and take twice the steps. Rows for which
    `is_free` is false only fix a value, and connections to them do not count.
    """

    def __init__(
        self,
        backend: Backend,
        A: Csr,
        modes: Array,
        noise: float,
        extremes: Array,
        is_estimated: bool,
        is_free: Array = None,
    ) -> None:
        super().__init__(backend, A, modes, noise, extremes)
        self._is_estimated, self._is_free = is_estimated, is_free
        self._arguments = (A.indptr, A.indices, A.values, A.block[0])

    @cached_property
    def _blocks(self) -> _DiagonalBlocks:
        A, xp, rows = self.A, self.backend.xp, self.rows
        arrays = (xp.empty(shape, A.dtype) for shape in (rows, rows, (A.block[0], rows)))
        blocks = _DiagonalBlocks(*arrays)
        kernels = self.backend.kernels(Nodes, A.n, A.dtype, sums=0)
        kernels.invert_blocks(*self._arguments, self.noise, *blocks, self.extremes)
        roots = blocks.roots if self._is_free is None else blocks.roots * self._is_free
        return blocks._replace(roots=self.with_ghosts(roots))

    @cached_property
    def weights(self) -> Array:
        roots, diagonal, inverses = self._blocks
        if self._is_estimated:
            sizes = self.backend.xp.sqrt(abs(diagonal))
            return inverses / (_SAFETY * largest_eigenvalue(self.backend, self.A, inverses, sizes))
        weights = self.backend.xp.empty_like(inverses)
        kernels = self.backend.row_kernels(Nodes, self.A, self.A.dtype, entries_a_lane=1)
        kernels.l1_block_weights(*self._arguments, roots, diagonal, weights)
        return weights

    def graph(self) -> ScalarLevel:
        backend, A = self.backend, self.A
        norms = backend.xp.empty(A.nnz, np.float64)
        kernels = backend.row_kernels(Nodes, A, A.dtype, entries_a_lane=1.5)
        kernels.block_norms(*self._arguments, self._blocks.roots, norms)
        return ScalarLevel(
            backend, A.with_values(norms), backend.xp.ones((A.n, 1)), 0.0, backend.xp.zeros(3)
        )

    def coarser(self, A: Csr, modes: Array, noise: float) -> "BlockLevel":
        return BlockLevel(self.backend, A, modes, noise, self.extremes, self._is_estimated)
