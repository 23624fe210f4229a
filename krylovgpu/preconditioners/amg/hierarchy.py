"""The levels of a multigrid method: their patterns once, and their values as often as A changes."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales
from krylovgpu.backends.protocol import Backend, CycleMatrix
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.storage import store
from krylovgpu.preconditioners.amg.coarsening import Coarsening, Descent, Step
from krylovgpu.preconditioners.amg.dense import dense_inverse
from krylovgpu.preconditioners.amg.finest import Finest, Scaling
from krylovgpu.preconditioners.amg.level import Level

_LEAST_NOISE = 1e-14  # what the products' own rounding leaves of a null space


class Scaled(NamedTuple):
    """A matrix that is only multiplied by its scales as it is stored."""

    csr: Csr
    scales: Scales = UNSCALED

    def stored(self, backend: Backend, dtype: DType) -> CycleMatrix:
        return store(backend, self.csr, dtype, self.scales)


@dataclass
class CycleMatrices:
    """What a cycle applies, in double precision.

    Attributes
    ----------
    scaling : Scaling
    matrices : list of dict
        For each level "A", "R" and "P"; for the last, either "inverse" or "A" alone.
    weights : list of array
        For each level that has an "A".
    extremes : array
        As for `Level`.
    largest_of_inverse : float
    """

    scaling: Scaling
    matrices: list[dict[str, Scaled]] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    extremes: Array = None
    largest_of_inverse: float = 0.0

    def add(self, level: Level, descent: Descent | None) -> None:
        roots, sizes = level.roots, level.sizes
        self.matrices.append({"A": Scaled(level.A, Scales(roots, level.with_ghosts(roots)))})
        if descent:
            self.matrices[-1]["R"] = Scaled(descent.R, Scales(columns=sizes))
            self.matrices[-1]["P"] = Scaled(descent.P, Scales(rows=sizes))
        self.weights.append(level.weights if sizes is None else level.weights * sizes * sizes)


class Hierarchy:
    """The first call of `operators` chooses the levels, and later calls keep them."""

    def __init__(
        self, finest: Finest, coarsen: Coarsening, hermitian: bool, coarse_rows: int
    ) -> None:
        self._finest, self.is_hermitian, self._coarse_rows = finest, hermitian, coarse_rows
        self._coarsen: Coarsening | None = coarsen
        self._steps: list[Step] = []
        self.sizes: list[tuple[int, int]] = []  # rows and entries, on all ranks

    @property
    def notes(self) -> tuple[str, ...]:
        notes = tuple(step.note for step in self._steps if step.note)
        if (rows := self.sizes[-1][0]) > self._coarse_rows:
            notes += (f"coarsening ended at {rows:,} rows; that level is smoothed, not solved",)
        return notes

    def operators(self, A: Csr) -> CycleMatrices:
        noise = max(_LEAST_NOISE, 2 * float(np.finfo(A.dtype).eps))
        scaling, level = self._finest.of(A)
        result, sizes = CycleMatrices(scaling, extremes=level.extremes), []
        for depth in count():
            sizes.append((level.total_rows, ranks_of(A).sum(level.A.values.size)))
            descent = self._descend(level, depth)
            if descent is None:
                break
            result.add(level, descent)
            level = level.coarser(descent.A, descent.modes, noise)
        if level.total_rows <= self._coarse_rows:
            inverse, result.largest_of_inverse = dense_inverse(level, noise, self.is_hermitian)
            result.matrices.append({"inverse": Scaled(inverse)})
        else:
            result.add(level, None)
        self._coarsen, self.sizes = None, sizes
        return result

    def _descend(self, level: Level, depth: int) -> Descent | None:
        if self._coarsen is None:
            return self._steps[depth].descend(level) if depth < len(self._steps) else None
        if chosen := self._coarsen(level, depth):
            self._steps.append(chosen[0])
        return chosen and chosen[1]
