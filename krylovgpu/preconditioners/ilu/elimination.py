"""Incomplete elimination on a fixed pattern, and the errors that name its bad pivots."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend, Boost, Factorization, Factorizer, FactorPlan
from krylovgpu.errors import PivotKind, ZeroPivotError
from krylovgpu.inputs.properties import require_diagonal, zero_pivot
from krylovgpu.inputs.vectors import first_non_finite
from krylovgpu.preconditioners.ilu.pattern import FactorPattern
from krylovgpu.triangular.triangle import Triangle


class Elimination(ABC):
    """`lower` and `upper` are cut from the values that `factorize` returns. They leave out the rows
    and columns that the pattern eliminates."""

    lower: Triangle
    upper: Triangle
    _factorizer: Factorizer

    def __init__(
        self, settings: Any, backend: Backend, pattern: FactorPattern, filled: Csr
    ) -> None:
        self.settings, self.backend, self.pattern = settings, backend, pattern
        self._analyse(filled)

    @abstractmethod
    def _analyse(self, filled: Csr) -> None:
        """All that depends on the pattern alone."""

    @abstractmethod
    def factorize(self, filled: Csr) -> tuple[Array, tuple[str, ...]]:
        """The factors' values in a new array, and the remedies that it took."""

    @abstractmethod
    def _pivots_in(self, factors: Csr) -> Array:
        """Their positions."""

    def _plan(self, kind: Factorization, boost: Boost | None = None) -> FactorPlan:
        pattern = self.pattern
        return FactorPlan(kind, pattern.block, pattern.colors, boost, self.settings.method)

    def _pivot_positions(self, filled: Csr, remedy: str) -> Array:
        user = type(self.settings).__name__
        return require_diagonal(self.backend, filled, user, remedy, self.pattern.callers_row)

    def _eliminate(self, factors: Csr, given: Array = None) -> range | None:
        """As `Factorizer.factorize`. Return the rows of the first block that failed, if any did."""
        backend, rows = self.backend, [self._factorizer.factorize(factors.values, given)]
        if not self._factorizer.checks_factors:  # cuSPARSE reports neither overflow nor NaN
            with np.errstate(all="ignore"):
                inverses = 1 / backend.take(factors.values, self._pivots_in(factors))
            rows.append(first_non_finite(backend, inverses))
            position = first_non_finite(backend, factors.values)
            rows.append(None if position is None else factors.row_of(position))
        row = min((row for row in rows if row is not None), default=None)
        if row is None:
            return None
        size = self.pattern.block
        return range(row - row % size, row - row % size + size)

    def _zero_pivot(self, row: int, kind: PivotKind, remedy: str) -> ZeroPivotError:
        if self.pattern.permutation:
            remedy += " Passing ordering='natural' may also avoid it."
        user = type(self.settings).__name__
        return zero_pivot(user, self.pattern.callers_row(row), kind, remedy)


def row_values(csr: Csr, row: int) -> Array:
    return csr.values[int(csr.indptr[row]) : int(csr.indptr[row + 1])]
