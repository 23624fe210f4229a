"""Strength of connection, and aggregates around a distance-2 maximal independent set.

N. Bell, S. Dalton and L. Olson, SIAM J. Sci. Comput. 34 (2012). Priorities are a hash of the node's
number, so the aggregates depend on nothing but the matrix.
"""

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.preconditioners.amg.level import Level

_INDEPENDENT_FROM = 1e-20  # of a mode's squared norm within an aggregate


class Aggregates:
    """`of_nodes` has −1 for a node that belongs to none."""

    def __init__(self, backend: Backend, of_nodes: Array, total: int) -> None:
        self.backend, self.of_nodes, self.total = backend, of_nodes, total

    def at_columns(self, A: Csr) -> tuple[Array, Halo | None]:
        """The aggregate of each column's node, and on ranks the halo that numbers those."""
        return self.of_nodes, None

    def tentative(self, level: Level) -> tuple[Array, Array]:
        """``modes = T coarse_modes``, where each row of T holds that row of the basis."""
        return self._orthonormal(level.A, self.of_nodes, self.total, level.modes, level.sizes)

    def _orthonormal(
        self, A: Csr, of_nodes: Array, count: int, modes: Array, sizes: Array
    ) -> tuple[Array, Array]:
        backend, xp, (size, width) = self.backend, self.backend.xp, (A.block[0], modes.shape[1])
        if count and A.values.ndim == 1:
            return backend.normalize_aggregates(of_nodes, count, modes, sizes)
        basis, coarse_modes = xp.zeros_like(modes), xp.empty((count * width, width), modes.dtype)
        if count:
            nodes = xp.arange(len(of_nodes) + 1, dtype=np.int32)
            members = backend.transposed_positions(Csr(nodes, of_nodes, nodes[:0], columns=count))
            rows = rows_of_blocks(xp, members.indices, size)
            members = Csr(members.indptr * size, rows, rows[:0])
            backend.row_kernels(kernels.Prolongation, members, modes.dtype).orthonormalize(
                members.indptr, rows, width, _INDEPENDENT_FROM, modes, basis, coarse_modes
            )
        return basis, coarse_modes


class Strength:
    """A connection is strong if it has at least `threshold` of the greatest strength in its row.

    Judged within its row, a connection means the same under any stencil, anisotropy or jump.
    """

    def __init__(self, level: Level, threshold: float) -> None:
        self.graph = graph = level.graph()
        A, xp = graph.A, level.backend.xp
        self.connections, self.keys = xp.empty(A.nnz, np.uint8), xp.empty(A.n, np.uint32)
        strongest = graph.with_ghosts(graph.strongest)
        level.backend.row_kernels(kernels.Strength, A, A.dtype).grade_connections(
            *(A.indptr, A.indices, A.values, graph.diagonal.inverses, graph.mode),
            *(strongest, threshold, self.connections, self.keys),
        )

    def aggregate(self) -> Aggregates:
        graph, backend = self.graph, self.graph.backend
        return Aggregates(
            backend, *backend.aggregate(graph.A, self.connections, graph.strongest, self.keys)
        )
