"""Orders in which to factorise, and matrices permuted into them."""

from itertools import accumulate

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.properties import first_asymmetric_entry, take_diagonal
from krylovgpu.inputs.vectors import first_true

# Within a band this narrow, natural-order factors are close to exact.
_NARROW_BAND = 16


def inverse_of(backend: Backend, order: Array) -> Array:
    position = backend.xp.empty_like(order)
    position[order] = backend.xp.arange(len(order), dtype=order.dtype)
    return position


class Permutation:
    """``A[order][:, order]``, for any values on one pattern."""

    def __init__(self, backend: Backend, csr: Csr, order: Array) -> None:
        self._backend = backend
        self.order, self.position = order, inverse_of(backend, order)
        self.pattern = csr.pattern()
        self.sources = backend.permute(csr, order, self.position)

    def apply(self, csr: Csr) -> Csr:
        return self.sources.with_values(self._backend.take(csr.values, self.sources.values))

    def undo(self, permuted: Csr) -> Csr:
        values = self._backend.xp.empty_like(permuted.values)
        values[self.sources.values] = permuted.values
        return self.pattern.with_values(values)


def multicolor(backend: Backend, graph: Csr) -> tuple[Array, tuple[int, ...]]:
    """The rows colour by colour, and the bounds of the colours. No entry joins two of one colour.

    The colouring is the sequential greedy one on every device: on grids it needs the fewest
    colours, and so the fewest iterations.
    """
    xp, rows = backend.xp, backend.entry_rows(graph.indptr, graph.nnz)
    colors = backend.colors(graph)
    # It has looked below the diagonal only, which is enough for a symmetric pattern.
    if ((colors[rows] == colors[graph.indices]) & (rows != graph.indices)).any():
        later, earlier = xp.maximum(rows, graph.indices), xp.minimum(rows, graph.indices)
        connections = xp.ones(graph.nnz, np.float32)
        colors = backend.colors(backend.from_triplets(graph.n, later, earlier, connections))
    sizes = backend.to_host(xp.bincount(colors)).tolist() if graph.n else []
    return xp.argsort(colors, kind="stable").astype(np.int32), (0, *accumulate(sizes))


def reverse_cuthill_mckee(backend: Backend, graph: Csr) -> Array:
    from scipy.sparse import csgraph, csr_array

    if graph.n == 0:
        return graph.indices
    arrays = (np.ones(graph.nnz, bool), *map(backend.to_host, (graph.indices, graph.indptr)))
    order = csgraph.reverse_cuthill_mckee(csr_array(arrays, (graph.n, graph.n)))
    return backend.adopt(order, np.dtype(np.int32))


def has_narrow_band(backend: Backend, csr: Csr, block: int) -> bool:
    return csr.bandwidth(backend.xp) <= _NARROW_BAND * block


def choose(backend: Backend, csr: Csr, block: int, hermitian: bool) -> tuple[str, str]:
    """The ordering for ``"auto"``, and why. `hermitian` says that this is known already."""
    if csr.n < backend.multicolor_from_rows:
        return "natural", ""
    diagonal = take_diagonal(backend, csr)
    if has_narrow_band(backend, csr, block) and not _dominates(backend, csr, diagonal, 0.999):
        return "natural", "the band is narrow, so those factors are nearly exact"
    if hermitian or (
        first_true(diagonal.real * diagonal.real[0] <= 0) is None
        and first_asymmetric_entry(backend, csr) is None
    ):
        return "multicolor", "the matrix is large and Hermitian"
    # A little slack keeps rounding, and the order of the sums, out of the decision.
    if _dominates(backend, csr, diagonal, 1 + 1e-5):
        return "multicolor", "the matrix is large and diagonally dominant"
    return "natural", "without symmetry or diagonal dominance, colours can spoil convergence"


def _dominates(backend: Backend, csr: Csr, diagonal: Array, share: float) -> bool:
    """Whether the rest of each row, or of each column, is at most `share` of its diagonal."""
    xp, rows = backend.xp, backend.entry_rows(csr.indptr, csr.nnz)
    allowed, sizes = (1 + share) * xp.abs(diagonal), xp.abs(csr.values)
    return csr.nnz > 0 and any(
        (xp.bincount(lines, sizes, csr.n) <= allowed).all() for lines in (rows, csr.indices)
    )
