"""How the next level is chosen, and when coarsening ends."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.preconditioners.amg.aggregation import Strength
from krylovgpu.preconditioners.amg.galerkin import Galerkin, TooDense
from krylovgpu.preconditioners.amg.level import Level, Transfer
from krylovgpu.preconditioners.amg.prolongation import SmoothedTransfer
from krylovgpu.preconditioners.amg.shared_aggregates import SharedAggregates
from krylovgpu.sparse.sampling import Extent

_STALLED_FROM = 0.8  # aggregates for each node
# Smoothing the row of a hub would make every coarse unknown a neighbour of every other.
_LONG_ROW_FROM_ENTRIES, _LONG_ROW_FROM_MEANS = 200, 8
# What A P and R A P may hold, in entries of A. Meshes need about half of it.
_MOST_FILL, _FREE_ENTRIES = (4, 2), 100_000


class Descent(NamedTuple):
    """The transfers from a level, and the matrix and the modes of the next."""

    R: Csr
    P: Csr
    A: Csr
    modes: Array


class Step(NamedTuple):
    """All that `update` keeps of the way from one level to the next."""

    transfer: Transfer
    galerkin: Galerkin
    note: str = ""

    def descend(self, level: Level) -> Descent:
        R, P, modes = self.transfer.operators(level)
        return Descent(R, P, self.galerkin.product(R, level.A, P), modes)


class Coarsening(Protocol):
    def __call__(self, level: Level, depth: int) -> tuple[Step, Descent] | None:
        """`None` makes this level the last."""


@dataclass(frozen=True)
class SmoothedAggregation:
    threshold: float
    hermitian: bool
    coarse_rows: int

    def __call__(self, level: Level, depth: int) -> tuple[Step, Descent] | None:
        if level.total_rows <= self.coarse_rows:
            return None
        A, strength = Extent.of(level.A), Strength(level, self.threshold)
        connections, size = strength.connections, level.modes.shape[1]
        aggregates = (
            SharedAggregates(strength, self.hermitian, size, self.coarse_rows)
            if level.A.halo
            else strength.aggregate()
        )
        del strength
        if not 0 < aggregates.total <= _STALLED_FROM * A.n:
            return None

        def attempt(
            longest: int, most: tuple[float, float], note: str = ""
        ) -> tuple[Step, Descent]:
            transfer = SmoothedTransfer(
                aggregates, connections, longest, self.threshold, self.hermitian
            )
            step = Step(transfer, Galerkin(level.backend, most), note)
            return step, step.descend(level)

        with suppress(TooDense):
            free = _FREE_ENTRIES / size**2
            return attempt(
                max(_LONG_ROW_FROM_ENTRIES, _LONG_ROW_FROM_MEANS * A.nnz // A.n),
                (_MOST_FILL[0] * A.nnz + free, _MOST_FILL[1] * A.nnz + free),
            )
        with suppress(TooDense):
            note = f"left the prolongator to level {depth} unsmoothed, to keep the next one sparse"
            return attempt(0, (math.inf, math.inf), note)
        return None
