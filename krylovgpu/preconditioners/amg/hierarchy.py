"""The levels of a multigrid method: their patterns once, and their values as often as A changes."""

from dataclasses import dataclass, field
from itertools import count

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.properties import invert_pivots, require_diagonal
from krylovgpu.preconditioners.amg.coarsening import Coarsening, Step
from krylovgpu.preconditioners.amg.dense import dense_inverse
from krylovgpu.preconditioners.amg.level import Level, inverted_diagonal, scaled

_REMEDY = "Its smoothers divide by the diagonal; permute large entries onto it."
_LEAST_NOISE = 1e-14  # what the products' own rounding leaves of a null space


@dataclass
class CycleMatrices:
    """What a cycle applies. It approximates the inverse of ``S A S``, where S is diagonal.

    Attributes
    ----------
    scales, largest_scale : array
        S is their product.
    matrices : list of dict
        For each level "A", "R" and "P"; for the last, either "inverse" or "A" alone.
    weights : list of array
    """

    scales: Array
    largest_scale: Array
    matrices: list[dict[str, Csr]] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)

    def narrow(self, dtype: DType) -> "CycleMatrices":
        """In place, so that each wide array is freed as soon as it has been rounded."""
        self.scales = self.scales.astype(np.finfo(dtype).dtype, copy=False)
        self.weights = [weights.astype(dtype, copy=False) for weights in self.weights]
        for matrices in self.matrices:
            for role in matrices:
                matrices[role] = matrices[role].astype(dtype)
        return self


class Hierarchy:
    """The first call of `operators` chooses the levels, and later calls keep them.

    Scaling A to a unit diagonal changes nothing in exact arithmetic. It gives every level entries
    near 1, which single precision can hold, and one measure of what is rounding noise.
    """

    def __init__(
        self,
        backend: Backend,
        A: Csr,
        modes: Array | None,
        coarsen: Coarsening,
        hermitian: bool,
        coarse_rows: int,
    ) -> None:
        self._backend, self._modes, self._hermitian = backend, modes, hermitian
        self._coarse_rows = coarse_rows
        self._coarsen: Coarsening | None = coarsen
        self._diagonal = require_diagonal(backend, A, "AMG", _REMEDY)
        self._noise = max(_LEAST_NOISE, 2 * float(np.finfo(A.dtype).eps))
        self._steps: list[Step] = []
        self.sizes: list[tuple[int, int]] = []  # rows and entries

    @property
    def notes(self) -> tuple[str, ...]:
        notes = tuple(step.note for step in self._steps if step.note)
        if (rows := self.sizes[-1][0]) > self._coarse_rows:
            notes += (f"coarsening ended at {rows:,} rows; that level is smoothed, not solved",)
        return notes

    def operators(self, A: Csr) -> CycleMatrices:
        backend, sizes = self._backend, []
        result, level = self._finest(A)
        for depth in count():
            sizes.append((level.A.n, level.A.nnz))
            result.weights.append(level.weights)
            if self._coarsen and (step := self._coarsen(backend, level, depth)):
                self._steps.append(step)
            if depth == len(self._steps):
                break
            transfer, galerkin, _ = self._steps[depth]
            R, P, modes = transfer.operators(level)
            result.matrices.append({"A": level.A, "R": R, "P": P})
            coarse = galerkin.product(R, level.A, P)
            level = Level.of(backend, coarse, galerkin.diagonal, modes, self._noise)
        result.matrices.append(
            {"inverse": dense_inverse(backend, level.A, self._noise, self._hermitian)}
            if level.A.n <= self._coarse_rows
            else {"A": level.A}
        )
        self._coarsen, self.sizes = None, sizes
        return result

    def _finest(self, A: Csr) -> tuple[CycleMatrices, Level]:
        backend, A = self._backend, A.astype(widened(A.dtype))
        invert_pivots(backend, backend.take(A.values, self._diagonal), "AMG", _REMEDY)
        roots, _ = inverted_diagonal(backend, A, self._diagonal, 0.0)
        largest_scale = roots.real.max(keepdims=True) if A.n else roots.real.copy()
        scales = roots.real / largest_scale
        modes = (1 / scales).astype(A.dtype, copy=False)[:, None]
        modes = modes if self._modes is None else modes * self._modes
        level = Level.of(backend, scaled(backend, roots, A, roots), self._diagonal, modes, 0.0)
        return CycleMatrices(scales, largest_scale), level
