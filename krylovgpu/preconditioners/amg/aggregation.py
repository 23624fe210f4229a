"""Strength of connection, and aggregates around a distance-2 maximal independent set.

N. Bell, S. Dalton and L. Olson, SIAM J. Sci. Comput. 34 (2012). Priorities are a hash of the node's
number, so the aggregates depend on nothing but the matrix.
"""

from itertools import count

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr
from krylovgpu.backends.kernels import Aggregation
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.level import Level, scaled

# A node whose connections cancel less of its diagonal is left to the smoother. In an aggregate it
# would hold its neighbours still.
_LEAST_SHARE = 0.2
# The connections by which nodes join: mutual ones for two steps from the root, then any strong one.
_LEAST_CONNECTIONS = (128, 128, 1, 1)
_FIRST_CHECKED_ROUND, _ROUNDS_A_CHECK = 8, 2  # a check waits for the device


class Strength:
    """A connection is strong if it has at least `threshold` of the greatest strength in its row.

    Judged within its row, a connection means the same under any stencil, anisotropy or jump.
    """

    def __init__(self, backend: Backend, level: Level, block: int, threshold: float) -> None:
        self._backend, self._block, xp = backend, block, backend.xp
        self.is_scalar = block == 1 and level.modes.shape[1] == 1
        graph = (
            _couplings(backend, level) if self.is_scalar else _block_norms(backend, level, block)
        )
        self._pattern, self._nodes = (graph.indptr, graph.indices), graph.n
        self._kernels = backend.row_kernels(Aggregation, graph, graph.dtype)
        self._strongest = xp.empty(graph.n, np.float64)
        self.connections, self._keys = xp.empty(graph.nnz, np.uint8), xp.empty(graph.n, np.uint32)
        self._kernels.find_strongest(*self._pattern, graph.values, _LEAST_SHARE, self._strongest)
        self._kernels.grade_connections(
            *self._pattern, graph.values, self._strongest, threshold, self.connections, self._keys
        )

    def aggregate(self) -> tuple[Array, int]:
        """Each row's aggregate, and their number, which also stands for none."""
        xp, kernels = self._backend.xp, self._kernels
        self._elect_roots()
        owners, spare = (xp.empty(self._nodes, np.int32) for _ in range(2))
        kernels.seed_owners(self._keys, owners)
        for least_connection in _LEAST_CONNECTIONS:
            kernels.join_neighbours(
                *self._pattern, self.connections, least_connection, owners, spare
            )
            owners, spare = spare, owners
        kernels.mark_roots(self._strongest, owners, spare)
        roots_before, total = self._backend.prefix_sum(spare)
        aggregates = xp.empty(self._nodes * self._block, np.int32)
        kernels.number_rows(owners, roots_before, total, self._block, aggregates)
        return aggregates, total

    def _elect_roots(self) -> None:
        xp, graph = self._backend.xp, (*self._pattern, self.connections)
        nearby, last_open_round = xp.ones_like(self._keys), xp.zeros(1, np.int32)
        for this_round in count(1):
            self._kernels.spread_keys(*graph, self._keys, nearby)
            self._kernels.elect_roots(*graph, nearby, this_round, self._keys, last_open_round)
            is_checked = this_round >= _FIRST_CHECKED_ROUND and this_round % _ROUNDS_A_CHECK == 0
            if is_checked and last_open_round.item() < this_round:
                return


def _couplings(backend: Backend, level: Level) -> Csr:
    """``conj(bᵢ) aᵢⱼ bⱼ`` for the mode `b`, each row turned so that its diagonal is positive."""
    mode = level.modes[:, 0]
    return scaled(backend, mode.conj() * backend.xp.sign(level.inverses), level.A, mode)


def _block_norms(backend: Backend, level: Level, block: int) -> Csr:
    """The negated Frobenius norm of each block, after scaling by the diagonal."""
    xp, A = backend.xp, level.A
    squares = xp.abs(scaled(backend, level.roots, A, level.roots).values)
    squares *= squares
    if block == 1:
        graph = A.with_values(squares)
    else:
        rows = xp.arange(A.n + 1, dtype=np.int32)
        merged = Csr(A.indptr[::block].copy(), A.indices, squares, columns=A.n)
        nodes = Csr(rows, rows[:-1] // block, xp.ones(A.n), columns=merged.n)
        pattern = backend.product_pattern(merged, nodes, MAX_ENTRIES)
        assert pattern is not None
        graph = pattern.with_values(backend.product_values(merged, nodes, pattern))
    return graph.with_values(-xp.sqrt(graph.values))
