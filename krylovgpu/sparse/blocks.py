"""Block structure in a pattern: finding it, and filling the blocks out."""

from collections.abc import Iterable

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.errors import InputError
from krylovgpu.inputs.properties import diagonal_positions
from krylovgpu.sparse.sampling import Extent, Rows, spread

GUESSED_SIZES = range(2, 9)
_SAMPLE_ROWS = 840  # a multiple of every candidate
_SAMPLE_ENTRIES, _FEWEST_ROWS = 5000, 120  # long rows need fewer
# A scalar stencil fills 1 / size of each block that it touches.
_WELL_FILLED = 0.58
_SAMPLE_NODES, _LONGEST_SAMPLE = 16, 500


def detect_block_size(backend: Backend, csr: Csr, largest: int) -> int:
    """That of BSR input; else the size whose blocks are fullest in a sample of rows; else 1."""
    if csr.block_hint and csr.block_hint <= largest:
        return csr.block_hint
    n, nnz = Extent.of(csr)
    first = n // 2 // _SAMPLE_ROWS * _SAMPLE_ROWS
    count = min(_SAMPLE_ROWS, max(_FEWEST_ROWS, _SAMPLE_ENTRIES * n // max(nnz, 1)), n - first)
    rows, columns = _pattern_of_rows(backend, csr, first, count)
    fills = {}
    for size in GUESSED_SIZES:
        entries = np.searchsorted(rows, count // size * size)  # in whole rows of blocks
        if n % size == 0 and entries:
            keys = np.sort(rows[:entries] // size * n + columns[:entries] // size)
            fills[size] = entries / ((1 + np.count_nonzero(np.diff(keys))) * size**2)
    best = max(fills.values(), default=0)
    if best >= _WELL_FILLED:  # full 6×6 blocks are full 2×2 and 3×3 blocks too
        return max(size for size, fill in fills.items() if fill >= 0.98 * best)
    # Large blocks may be sparse inside, yet more than twice as full as a stencil's.
    return max((size for size, fill in fills.items() if fill > max(2 / size, 1 / 3)), default=1)


def _pattern_of_rows(backend: Backend, csr: Csr, first: int, count: int) -> tuple[Array, Array]:
    """On the host, each entry's row among these, and its column."""
    if csr.halo:
        rows = Rows.of(backend, csr, first + np.arange(count))
        return rows.owners, rows.columns
    indptr = backend.to_host(csr.indptr[first : first + count + 1])
    columns = backend.to_host(csr.indices[int(indptr[0]) : int(indptr[-1])])
    return np.repeat(np.arange(count), np.diff(indptr)), columns


def detect_components(backend: Backend, csr: Csr, sizes: Iterable[int] = GUESSED_SIZES) -> int:
    """The unknowns of a node, if they are numbered one component after another; else 1."""
    n, nnz = Extent.of(csr)
    sizes = [size for size in sizes if size > 1 and n % size == 0 and n > size]
    if not (sizes and nnz):
        return 1
    of_nodes = [
        spread(_SAMPLE_NODES, n // size)[:, None] + np.arange(0, n, n // size) for size in sizes
    ]
    sample = Rows.of(backend, csr, np.concatenate(of_nodes, axis=None), _LONGEST_SAMPLE)
    first, found = 0, 1
    for size in sizes:
        owners, first = sample.owners - first, first + _SAMPLE_NODES * size
        is_own = (owners >= 0) & (owners < _SAMPLE_NODES * size)
        keys = owners[is_own] // size * n + sample.columns[is_own] % (n // size)
        if len(keys) > _WELL_FILLED * len(np.unique(keys)) * size**2:
            found = size
    return found


def block_graph(backend: Backend, csr: Csr, size: int, with_diagonal: bool = False) -> Csr:
    """A pattern with an entry for each block that holds any. A halo must be of whole blocks."""
    graph: Csr | None = csr
    if size > 1:
        empty = Csr(csr.indptr[::size].copy(), csr.indices, csr.values) if not csr.nnz else None
        graph = empty or backend.graph_of_full_blocks(csr, size)
    if graph is None:
        graph = _graph_of_any_blocks(backend, csr, size)
    if (halo := csr.halo) and size > 1:
        graph = graph.with_halos(Halo(halo.ranks, halo.bounds // size, halo.ghosts[::size] // size))
    if not (with_diagonal and (diagonal_positions(backend, graph) < 0).any()):
        return graph
    xp, diagonal = backend.xp, backend.xp.arange(graph.n, dtype=np.int32)
    rows = xp.concatenate([backend.entry_rows(graph.indptr, graph.nnz), diagonal])
    columns = xp.concatenate([graph.indices, diagonal])
    return backend.from_triplets(graph.n, rows, columns, xp.ones(len(rows), np.float32))


def _graph_of_any_blocks(backend: Backend, csr: Csr, size: int) -> Csr:
    """As a product that adds up the rows of each block, whose columns are those of the blocks."""
    steps, no_values = backend.xp.arange(csr.n + 1, dtype=np.int32), csr.values[:0]
    sums = Csr(steps[::size].copy(), steps[:-1], no_values, columns=csr.n)
    merged = Csr(csr.indptr, csr.indices // size, no_values, columns=csr.width // size)
    graph = backend.product_pattern(sums, merged, csr.nnz)
    assert graph is not None
    return graph


def fill_out(backend: Backend, graph: Csr, size: int) -> Csr:
    """The pattern in which each entry of `graph` is a full block. Its values are its rows."""
    xp, nnz = backend.xp, graph.nnz * size**2
    if nnz > MAX_ENTRIES:
        raise InputError(
            f"with its {size}×{size} blocks filled out, A has {nnz:,} entries, and one device "
            f"takes {MAX_ENTRIES:,}; use a smaller block_size"
        )
    indptr = xp.zeros(graph.n * size + 1, np.int32)
    indptr[1:] = xp.cumsum(xp.repeat(xp.diff(graph.indptr) * size, size))
    rows = backend.entry_rows(indptr, nnz)
    along = xp.arange(nnz, dtype=np.int32) - indptr[rows]
    columns = graph.indices[graph.indptr[rows // size] + along // size] * size + along % size
    return Csr(indptr, columns, rows)
