"""Smoothed aggregation's transfer between two levels.

P. Vaněk, J. Mandel and M. Brezina, Computing 56 (1996). For a matrix that is not Hermitian the
restriction is smoothed with the adjoint, which keeps coarse matrices upwinded: M. Sala and
R. Tuminaro, SIAM J. Sci. Comput. 31 (2008).
"""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Prolongation
from krylovgpu.preconditioners.amg.adjoints import Adjoints
from krylovgpu.preconditioners.amg.aggregation import Aggregates, Strength
from krylovgpu.preconditioners.amg.level import Level, ScalarLevel, conjugated

# Times weights that overestimate the spectrum; hence more than the textbook's 4/3.
# Where R and P differ, more than 1 could turn the sign of one of them and not of the other.
_DAMPING_HERMITIAN, _DAMPING_OTHERWISE = 1.5, 1.0


class SmoothedTransfer:
    """Rows of more than `longest` entries keep their tentative row of P; with 0, all do.

    Single rows are smoothed along their strong `connections`. Blocks are smoothed along all, since
    weak entries can be moved to the diagonal without harm to one mode, but not to several.
    """

    def __init__(
        self,
        aggregates: Aggregates,
        connections: Array,
        longest: int,
        threshold: float,
        hermitian: bool,
    ) -> None:
        self._aggregates, self._longest, self._threshold = aggregates, longest, threshold
        self._is_hermitian = hermitian or not longest
        self._connections, self._adjoint_connections = connections, None
        self._of_matrix, self._of_left = Adjoints(), Adjoints()

    def operators(self, level: Level) -> tuple[Csr, Csr, Array]:
        basis, coarse_modes = self._aggregates.tentative(level)
        damping = _DAMPING_HERMITIAN if self._is_hermitian else _DAMPING_OTHERWISE
        left = P = self._smoothed(level, self._connections, basis, damping, level.weights)
        if not self._is_hermitian:
            left = self._left(level, basis)
        del basis
        return self._of_left.of(level.backend, left), P, coarse_modes

    def _left(self, level: Level, basis: Array) -> Csr:
        """The adjoint of the restriction."""
        adjoint = level.adjoint(self._of_matrix.of(level.backend, level.A))
        weights = conjugated(level.weights)
        if level.A.values.ndim == 1:
            if self._adjoint_connections is None:
                self._adjoint_connections = Strength(adjoint, self._threshold).connections
            # A column may be far heavier than its row, whose weight would then overshoot.
            is_heavier = abs(adjoint.weights) < abs(weights)
            weights = level.backend.xp.where(is_heavier, adjoint.weights, weights)
        connections = self._adjoint_connections
        return self._smoothed(adjoint, connections, basis, _DAMPING_OTHERWISE, weights)

    def _smoothed(
        self, level: Level, connections: Array, basis: Array, damping: float, weights: Array
    ) -> Csr:
        """``(I − damping · weights · A) T``"""
        backend, A, xp = level.backend, level.A, level.backend.xp
        (of_nodes, halo), basis = self._aggregates.at_columns(A), level.with_ghosts(basis)
        is_scalar, kernels = A.values.ndim == 1, backend.row_kernels(Prolongation, A, A.dtype)
        reach = (connections if is_scalar else xp.empty(0, np.uint8), self._longest, of_nodes)
        if A.nnz:  # a GPU's idle lanes read the first entry, and a rank's rows may all be empty
            lengths = xp.empty(A.n, np.int32)
            kernels.list_reached(A.indptr, A.indices, *reach, xp.empty(0, np.int32), lengths)
        else:
            lengths = xp.zeros(A.n, np.int32)
        P = backend.empty_pattern(lengths, self._aggregates.total).with_halos(halo)
        shape = (A.block[0], basis.shape[1])
        if not P.nnz:
            return P.with_values(xp.empty(0 if is_scalar else (0, *shape), A.dtype))
        if is_scalar:
            assert isinstance(level, ScalarLevel)
            P = P.with_values(xp.empty(P.nnz, A.dtype))
            kernels.smooth(
                *(A.indptr, A.indices, A.values, *reach, level.mode, basis[:, 0]),
                *(weights, damping, P.indptr, P.indices, P.values),
            )
            return P
        kernels.list_reached(A.indptr, A.indices, *reach, P.indptr, P.indices)
        T = Csr(
            xp.arange(A.width + 1, dtype=np.int32),
            of_nodes,
            basis.reshape(-1, *shape),
            columns=P.width,
        )
        products = backend.block_product(A, T, P).values
        P = P.with_values(xp.empty_like(products))
        backend.row_kernels(Prolongation, P, A.dtype, 4 / (shape[0] * shape[1])).smooth_blocks(
            *(P.indptr, P.indices, products, A.indptr, self._longest, of_nodes, *shape),
            *(basis, weights, damping, P.values),
        )
        return P
