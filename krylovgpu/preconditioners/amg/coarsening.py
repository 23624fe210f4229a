"""How the next level is chosen, and when coarsening ends."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.aggregation import Strength
from krylovgpu.preconditioners.amg.galerkin import Galerkin, TooDense
from krylovgpu.preconditioners.amg.level import Level, Transfer
from krylovgpu.preconditioners.amg.prolongation import Aggregates, SmoothedTransfer

_STALLED_FROM = 0.8  # aggregates for each node
# Smoothing the row of a hub would make every coarse unknown a neighbour of every other.
_LONG_ROW_FROM_ENTRIES, _LONG_ROW_FROM_MEANS = 200, 8
# What A P and R A P may hold, in entries of A. Meshes need about half of it.
_MOST_FILL, _FREE_ENTRIES = (4, 2), 100_000


class Step(NamedTuple):
    """All that `update` keeps of the way from one level to the next."""

    transfer: Transfer
    galerkin: Galerkin
    note: str = ""


class Coarsening(Protocol):
    def __call__(self, backend: Backend, level: Level, depth: int) -> Step | None:
        """`None` makes this level the last."""


@dataclass(frozen=True)
class SmoothedAggregation:
    block: int
    threshold: float
    hermitian: bool
    coarse_rows: int

    def __call__(self, backend: Backend, level: Level, depth: int) -> Step | None:
        A, width = level.A, level.modes.shape[1]
        if A.n <= self.coarse_rows:
            return None
        block = width if depth else self.block
        strength = Strength(backend, level, block, self.threshold)
        of_rows, count = strength.aggregate()
        if not 0 < count <= _STALLED_FROM * A.n / block:
            return None
        aggregates = Aggregates.listed(backend, of_rows, count)
        # Weak entries can be moved to the diagonal without harm to one mode, but not to several.
        connections = strength.connections if strength.is_scalar else backend.xp.empty(0, np.uint8)
        del strength

        def step(longest: int, most_entries: tuple[float, float]) -> Step:
            threshold = None if self.hermitian else self.threshold
            transfer = SmoothedTransfer(backend, level, aggregates, connections, longest, threshold)
            return Step(transfer, Galerkin(backend, transfer.R, A, transfer.P, most_entries))

        growth = max(1, width / block)
        with suppress(TooDense):
            return step(
                max(_LONG_ROW_FROM_ENTRIES, _LONG_ROW_FROM_MEANS * A.nnz // A.n),
                (
                    _MOST_FILL[0] * growth * A.nnz + _FREE_ENTRIES,
                    _MOST_FILL[1] * growth**2 * A.nnz + _FREE_ENTRIES,
                ),
            )
        with suppress(TooDense):
            note = f"left the prolongator to level {depth} unsmoothed, to keep the next one sparse"
            return step(0, (MAX_ENTRIES, MAX_ENTRIES))._replace(note=note)
        return None
