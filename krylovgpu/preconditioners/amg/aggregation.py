"""Strength of connection, and aggregates around a distance-2 maximal independent set.

N. Bell, S. Dalton and L. Olson, SIAM J. Sci. Comput. 34 (2012). Priorities are a hash of the node's
number, so the aggregates depend on nothing but the matrix.
"""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.preconditioners.amg.level import Level


class Aggregates(NamedTuple):
    """`of_nodes` has −1 for a node that belongs to none. `members` has the rows of each."""

    of_nodes: Array
    members: Csr

    @property
    def total(self) -> int:
        return self.members.n


class Strength:
    """A connection is strong if it has at least `threshold` of the greatest strength in its row.

    Judged within its row, a connection means the same under any stencil, anisotropy or jump.
    """

    def __init__(self, level: Level, threshold: float) -> None:
        self._graph, self._size = level.graph(), level.A.block[0]
        graph, A, xp = self._graph, self._graph.A, level.backend.xp
        self.connections, self._keys = xp.empty(A.nnz, np.uint8), xp.empty(A.n, np.uint32)
        level.backend.row_kernels(kernels.Strength, A, A.dtype).grade_connections(
            *(A.indptr, A.indices, A.values, graph.diagonal.inverses, graph.modes[:, 0]),
            *(graph.strongest, threshold, self.connections, self._keys),
        )

    def aggregate(self) -> Aggregates:
        graph, backend, size = self._graph, self._graph.backend, self._size
        of_nodes, count = backend.aggregate(graph.A, self.connections, graph.strongest, self._keys)
        nodes = backend.xp.arange(len(of_nodes) + 1, dtype=np.int32)
        members = backend.transposed_positions(Csr(nodes, of_nodes, of_nodes, columns=count))
        indptr, rows = members.indptr, members.indices
        if size > 1:
            indptr, rows = indptr * size, rows_of_blocks(backend.xp, rows, size)
        return Aggregates(of_nodes, Csr(indptr, rows, rows[:0]))
