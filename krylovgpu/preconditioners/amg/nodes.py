"""Whether the blocks of a matrix are nodes with several fields, which multigrid must keep apart.

A pattern cannot tell: the unknowns of a DG cell, or of a wide stencil, also fill blocks. But each
field of a solid is free to take any constant, so a row's entries cancel within its own component.
Those of one scalar field cancel only all together.
"""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Nodes as NodeKernels
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.block_size import require_whole_blocks, settle_block_size
from krylovgpu.sparse.blocks import GUESSED_SIZES
from krylovgpu.sparse.sampling import Extent, Rows, spread, total_rows

_SAMPLE_ROWS, _LONGEST_SAMPLE = 512, 1000
# Of the share of a diagonal entry that its component leaves uncancelled.
_NEGLIGIBLE, _SMALL, _RULED = 0.02, 0.2, 0.9


class Nodes(NamedTuple):
    size: int
    are_fields: bool = False  # a constant in any one component is nearly a null vector
    notes: tuple[str, ...] = ()


def settle_nodes(backend: Backend, csr: Csr, given: int | None, largest: int) -> Nodes:
    """The size of the blocks, or a divisor of it that describes the fields far better."""
    if given is not None:
        require_whole_blocks(csr, int(given))
    hint = given or (csr.block_hint if (csr.block_hint or 0) <= largest else None)
    n, nnz = Extent.of(csr)
    sizes = [size for size in range(1, (hint or max(GUESSED_SIZES)) + 1) if (hint or n) % size == 0]
    if sizes == [1] or nnz == 0:
        return Nodes(1)
    left = _uncancelled(backend, csr, sizes)
    fitting = [size for size in sizes if left[size] <= 2 * min(left.values()) + _NEGLIGIBLE]
    if fitting == [1] and not hint:
        return Nodes(1)
    block, notes = settle_block_size(backend, csr, given, largest)
    size = max((size for size in fitting if block % size == 0), default=block)
    if size < block:
        fields = "one field" if size == 1 else f"{size} fields"
        notes += (f"took the {block} unknowns of a block for {fields}, as their row sums show",)
    return Nodes(size, size > 1 and left[size] < _SMALL, notes if block > 1 else ())


def _uncancelled(backend: Backend, csr: Csr, sizes: list[int]) -> dict[int, float]:
    """For each size the mean over a sample of rows, without those that their diagonal rules."""
    shares = (_shares_across_ranks if csr.halo else _shares)(backend, csr, sizes)
    counts = shares.min(axis=0) < _RULED
    means = (shares * counts).sum(axis=1) / counts.sum() if counts.any() else np.ones(len(sizes))
    return dict(zip(sizes, means.tolist(), strict=True))


def _shares(backend: Backend, csr: Csr, sizes: list[int]) -> Array:
    """For each size and each row of a sample, its sum within its component over its diagonal."""
    shares = backend.xp.empty((min(_SAMPLE_ROWS, csr.n), len(sizes)))
    backend.kernels(NodeKernels, shares.size, csr.dtype, sums=0).sample_components(
        *(csr.indptr, csr.indices, csr.values, csr.n, sum(1 << size - 1 for size in sizes)),
        *(len(sizes), _LONGEST_SAMPLE, shares),
    )
    return backend.to_host(shares).T.copy()


def _shares_across_ranks(backend: Backend, csr: Csr, sizes: list[int]) -> Array:
    """The same on the host, since only global numbers tell a ghost's component."""
    n = total_rows(csr)
    rows = Rows.of(backend, csr, spread(min(_SAMPLE_ROWS, n), n), _LONGEST_SAMPLE)
    offsets = rows.columns - rows.rows
    sums = abs(np.array([rows.sums(rows.values * (offsets % size == 0)) for size in sizes]))
    pivots = rows.sums(abs(rows.values) * (offsets == 0))
    return np.divide(sums, pivots, out=np.ones_like(sums), where=sums < pivots)
