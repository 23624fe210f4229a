"""Orders in which to factorise, and matrices permuted into them."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend, ColorOrder
from krylovgpu.inputs.properties import is_hermitian, take_diagonal

# Within a band this narrow, natural-order factors are close to exact.
_NARROW_BAND = 16
_LONG_ROW, _LONG_OVER_MEAN = 1000, 20
# Of a diagonal entry that dominates. The slack keeps rounding out of the decision.
_STRICT_SHARE, _WEAK_SHARE = 0.999, 1 + 1e-5


def inverse_of(backend: Backend, order: Array) -> Array:
    position = backend.xp.empty_like(order)
    position[order] = backend.xp.arange(len(order), dtype=order.dtype)
    return position


class Permutation:
    """``A[order][:, order]``, for any values on one pattern."""

    def __init__(self, backend: Backend, csr: Csr, order: Array, position: Array = None) -> None:
        self._backend, self.order = backend, order
        self.position = inverse_of(backend, order) if position is None else position
        self.pattern = csr.pattern()
        self.sources = backend.permute(csr, order, self.position)

    def apply(self, csr: Csr) -> Csr:
        return self.sources.with_values(self._backend.take(csr.values, self.sources.values))

    def undo(self, permuted: Csr) -> Csr:
        values = self._backend.xp.empty_like(permuted.values)
        values[self.sources.values] = permuted.values
        return self.pattern.with_values(values)


def multicolor(backend: Backend, graph: Csr) -> ColorOrder:
    """No entry joins two rows of one colour.

    The colouring is the sequential greedy one on every device: on grids it needs the fewest
    colours, and so the fewest iterations.
    """
    colored = backend.color_order(graph)
    if colored is None:  # it has looked below the diagonal only, as suits a symmetric pattern
        xp, rows = backend.xp, backend.entry_rows(graph.indptr, graph.nnz)
        later, earlier = xp.maximum(rows, graph.indices), xp.minimum(rows, graph.indices)
        connections = xp.ones(graph.nnz, np.float32)
        colored = backend.color_order(backend.from_triplets(graph.n, later, earlier, connections))
        assert colored is not None
    return colored


def reverse_cuthill_mckee(backend: Backend, graph: Csr) -> Array:
    """Long rows come last. They would widen every band, and SciPy takes quadratic time on them."""
    from scipy.sparse import csgraph, csr_array

    if graph.n == 0:
        return graph.indices
    arrays = (np.ones(graph.nnz, bool), *map(backend.to_host, (graph.indices, graph.indptr)))
    links = csr_array(arrays, (graph.n, graph.n))
    links = links + links.T
    is_long = np.diff(links.indptr) > max(_LONG_ROW, _LONG_OVER_MEAN * links.nnz / graph.n)
    short = np.flatnonzero(~is_long)
    links = links[short][:, short] if is_long.any() else links
    order = short[csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)]
    return backend.adopt(np.append(order, np.flatnonzero(is_long)), np.dtype(np.int32))


def has_narrow_band(backend: Backend, csr: Csr, block: int) -> bool:
    return backend.bandwidth(csr) <= _NARROW_BAND * block


def choose(backend: Backend, csr: Csr, block: int, hermitian: bool) -> tuple[str, str]:
    """The ordering for ``"auto"``, and why. `hermitian` says that this is known already."""
    if csr.n < backend.multicolor_from_rows:
        return "natural", ""
    if has_narrow_band(backend, csr, block) and not _dominates(backend, csr, _STRICT_SHARE):
        return "natural", "the band is narrow, so those factors are nearly exact"
    traits = None if hermitian else backend.diagonal_traits(csr, _WEAK_SHARE)
    if traits is None or (traits.has_one_sign and is_hermitian(backend, csr)):
        return "multicolor", "the matrix is large and Hermitian"
    if csr.nnz and (traits.dominates_rows or _dominates_columns(backend, csr, _WEAK_SHARE)):
        return "multicolor", "the matrix is large and diagonally dominant"
    return "natural", "without symmetry or diagonal dominance, colours can spoil convergence"


def _dominates(backend: Backend, csr: Csr, share: float) -> bool:
    """Whether the rest of each row, or of each column, is at most `share` of its diagonal."""
    return csr.nnz > 0 and (
        backend.diagonal_traits(csr, share).dominates_rows
        or _dominates_columns(backend, csr, share)
    )


def _dominates_columns(backend: Backend, csr: Csr, share: float) -> bool:
    xp = backend.xp
    allowed = (1 + share) * xp.abs(take_diagonal(backend, csr))
    return bool((xp.bincount(csr.indices, xp.abs(csr.values), csr.n) <= allowed).all())
