"""From the user's matrix to the first level: single rows, components apart, or blocks.

Scaling A to a unit diagonal changes nothing in exact arithmetic. It gives every level entries near
1, which single precision can hold, and one measure of what is rounding noise.
"""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks, widened
from krylovgpu.backends.kernels import Nodes
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.backends.shared.rows import on_halo, trimmed
from krylovgpu.inputs.properties import diagonal_positions, zero_pivot
from krylovgpu.preconditioners.amg.block_level import BlockLevel
from krylovgpu.preconditioners.amg.level import Diagonal, Level, ScalarLevel
from krylovgpu.sparse.blocks import block_graph

_REMEDY = "Its smoothers divide by the diagonal; permute large entries onto it."
_LEAST_COUPLING = 0.1  # of its diagonal; a row with less only fixes a value, if by a penalty


class Scaling(NamedTuple):
    """The hierarchy is that of ``S A S``, where ``S = factors[0] · diag(scales)``."""

    scales: Array  # 0 for an empty row, and at most 1
    factors: Array  # the largest entry of S, and its square
    least_scale: float  # of the rows that are not empty
    empty_rows: Array  # their numbers, if there are any


class Finest:
    """With `modes` of one column, or none for the constant."""

    def __init__(self, backend: Backend, modes: Array | None) -> None:
        self.backend, self._modes = backend, modes

    def of(self, A: Csr) -> tuple[Scaling, Level]:
        backend, A = self.backend, A.astype(widened(A.dtype))
        diagonal = Diagonal.of(backend, A, 0.0, backend.xp.zeros(3), with_sizes=True)
        extremes = np.max(ranks_of(A).gather(backend.to_host(diagonal.extremes)), axis=0)
        largest, largest_entry, has_zeros = extremes.tolist()
        empty_rows = _require_empty(backend, A, diagonal.roots == 0) if has_zeros else None
        largest = largest or 1.0
        least = largest_entry**-0.5 / largest if largest_entry else 1.0
        if self._modes is None:
            modes = backend.xp.full((A.n, 1), largest, A.dtype)
        else:
            modes = (largest * self._modes).astype(A.dtype, copy=False)
        factors = diagonal.extremes[:2]
        factors[1:].fill(largest * largest)
        if A.halo:
            factors[:1].fill(largest)
        scaling = Scaling(diagonal.roots.real / largest, factors, least, empty_rows)
        return scaling, self._level(A, modes, diagonal)

    def _level(self, A: Csr, modes: Array, diagonal: Diagonal) -> Level:
        return ScalarLevel.unscaled(self.backend, A, modes, diagonal)


class ByComponents(Finest):
    """Only the couplings within each component are kept, which leaves a scalar problem for each.

    For a solid that is spectrally equivalent to the whole, by Korn's inequality: O. Axelsson and
    I. Gustafsson, Comput. Methods Appl. Mech. Engrg. 15 (1978).
    """

    def __init__(self, backend: Backend, A: Csr, size: int) -> None:
        super().__init__(backend, None)
        A = _with_whole_ghost_nodes(backend, A, size)
        keep = backend.row_kernels(Nodes, A, widened(A.dtype)).keep_components
        lengths, none = backend.xp.empty(A.n, np.int32), backend.xp.empty(0, np.int32)
        keep(A.indptr, A.indices, size, none, lengths, none)
        pattern = backend.empty_pattern(lengths, A.width)
        self._positions = backend.xp.empty_like(pattern.indices)
        keep(A.indptr, A.indices, size, pattern.indptr, pattern.indices, self._positions)
        self._pattern = trimmed(backend, pattern.with_halos(A.halo))

    def _level(self, A: Csr, modes: Array, diagonal: Diagonal) -> Level:
        kept = self._pattern.with_values(self.backend.take(A.values, self._positions))
        return super()._level(kept, modes, diagonal)


class ByBlocks(Finest):
    def __init__(
        self, backend: Backend, A: Csr, modes: Array, size: int, is_estimated: bool
    ) -> None:
        super().__init__(backend, modes)
        self._size, self._is_estimated = size, is_estimated
        A = _with_whole_ghost_nodes(backend, A, size)
        self._pattern = block_graph(backend, A, size) if size > 1 else A.pattern()
        self._halo = A.halo

    def _level(self, A: Csr, modes: Array, diagonal: Diagonal) -> Level:
        backend, pattern, size = self.backend, self._pattern, self._size
        A = on_halo(backend, A, self._halo) if self._halo else A
        roots = with_ghosts(backend, A, diagonal.roots)
        blocks, coupled = (
            backend.xp.zeros((pattern.nnz, size, size), A.dtype),
            backend.xp.empty(A.n),
        )
        backend.row_kernels(Nodes, A, A.dtype).fill_blocks(
            *(A.indptr, A.indices, A.values, roots, size),
            *(pattern.indptr, pattern.indices, blocks, coupled),
        )
        is_free = coupled >= _LEAST_COUPLING
        modes *= (diagonal.sizes * is_free)[:, None]
        return BlockLevel(
            backend,
            pattern.with_values(blocks),
            modes,
            0.0,
            backend.xp.zeros(3),
            self._is_estimated,
            is_free,
        )


def _with_whole_ghost_nodes(backend: Backend, A: Csr, size: int) -> Csr:
    """So that a column's remainder is its component, among the ghosts too."""
    if A.halo is None:
        return A
    return on_halo(backend, A, A.halo.reaching(rows_of_blocks(np, A.halo.ghosts // size, size)))


def _require_empty(backend: Backend, A: Csr, has_no_pivot: Array) -> Array:
    """Empty rows stay out of the hierarchy, and their unknowns stay zero; unless all are empty."""
    has_entries = backend.xp.zeros(A.n, bool)
    has_entries[backend.entry_rows(A.indptr, A.nnz)[A.values != 0]] = True
    row = first_true(has_no_pivot & has_entries) if ranks_of(A).any(has_entries.any()) else 0
    if row is not None and A.n:
        is_stored = int(diagonal_positions(backend, A)[row]) >= 0
        raise zero_pivot("AMG", row, "numerical" if is_stored else "structural", _REMEDY)
    return backend.xp.flatnonzero(has_no_pivot)
