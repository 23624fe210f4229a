"""Strength of connection, and aggregates around a distance-2 maximal independent set.

N. Bell, S. Dalton and L. Olson, SIAM J. Sci. Comput. 34 (2012). Priorities are a hash of the node's
number, so the aggregates depend on nothing but the matrix.
"""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.level import Level


class Aggregates(NamedTuple):
    """`of_nodes` has −1 for a node that belongs to none."""

    of_nodes: Array
    total: int

    def members(self, backend: Backend, size: int) -> Csr:
        """The rows of each, for nodes of that size."""
        nodes = backend.xp.arange(len(self.of_nodes) + 1, dtype=np.int32)
        members = backend.transposed_positions(
            Csr(nodes, self.of_nodes, nodes[:0], columns=self.total)
        )
        rows = rows_of_blocks(backend.xp, members.indices, size)
        return Csr(members.indptr * size, rows, rows[:0])


class Strength:
    """A connection is strong if it has at least `threshold` of the greatest strength in its row.

    Judged within its row, a connection means the same under any stencil, anisotropy or jump.
    """

    def __init__(self, level: Level, threshold: float) -> None:
        self._graph = level.graph()
        graph, A, xp = self._graph, self._graph.A, level.backend.xp
        self.connections, self._keys = xp.empty(A.nnz, np.uint8), xp.empty(A.n, np.uint32)
        level.backend.row_kernels(kernels.Strength, A, A.dtype).grade_connections(
            *(A.indptr, A.indices, A.values, graph.diagonal.inverses, graph.modes[:, 0]),
            *(graph.strongest, threshold, self.connections, self._keys),
        )

    def aggregate(self) -> Aggregates:
        graph = self._graph
        return Aggregates(
            *graph.backend.aggregate(graph.A, self.connections, graph.strongest, self._keys)
        )
