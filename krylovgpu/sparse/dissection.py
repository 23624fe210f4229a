"""The size of complete factors, estimated on the host without ordering the matrix.

Nested dissection cuts a graph in two at a level of a breadth-first search: A. George and J. Liu,
SIAM J. Numer. Anal. 15 (1978). Following one half only, and taking the other for its like, costs a
few passes over the matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend

_SMALLEST_PART = 30


class Fill(NamedTuple):
    entries: float
    operations: float


def dense_from(rows: int) -> int:
    """The length above which a row belongs to a border, not to a mesh."""
    return max(100, int(10 * rows**0.5))


def estimate_fill(backend: Backend, csr: Csr) -> Fill:
    from scipy.sparse import csr_array

    arrays = (np.ones(csr.nnz, bool), *map(backend.to_host, (csr.indices, csr.indptr)))
    whole = csr_array(arrays, (csr.n, csr.n))
    if not csr.found_hermitian:
        whole = whole + whole.T
    # Dense rows come last in any order, and join every front.
    is_dense = np.diff(whole.indptr) > dense_from(csr.n)
    part, entries, operations = np.flatnonzero(~is_dense), 0.0, 0.0
    graph, rim, copies = whole[part][:, part] if is_dense.any() else whole, is_dense.sum(), 1.0
    while len(part):
        separator, half = _bisect(graph) if len(part) > _SMALLEST_PART else (len(part), part[:0])
        front = float(separator + rim)
        entries += copies * (front**2 - float(rim) ** 2)
        operations += copies * 2 / 3 * (front**3 - float(rim) ** 3)
        copies *= (len(part) - separator) / max(len(half), 1)
        part, graph = part[half], graph[half][:, half]
        is_outside = np.zeros(csr.n, bool)
        is_outside[whole[part].indices] = True
        is_outside[part] = False
        rim = is_outside.sum()
    return Fill(entries, operations)


def _bisect(graph: Any) -> tuple[int, Array]:
    """The size of a separator, and the nodes before it; or else a component that is apart."""
    from scipy.sparse.csgraph import breadth_first_order

    n, graph = graph.shape[0], graph.astype(float)
    order = breadth_first_order(graph, np.diff(graph.indptr).argmax(), return_predecessors=False)
    if len(order) <= n // 2:
        return 0, np.sort(order)
    order = breadth_first_order(graph, order[-1], return_predecessors=False)
    is_later = np.ones(n)
    is_later[order[: len(order) // 2]] = 0
    is_cut = graph @ is_later > 0
    return int((is_cut & (is_later == 0)).sum()), np.flatnonzero(~is_cut & (is_later == 0))
