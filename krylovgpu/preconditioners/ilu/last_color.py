"""What is left of the factors of two colours when the first is eliminated: their pivots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.operators.diagonal import Diagonal
from krylovgpu.preconditioners.ilu.elimination import Elimination


class LastColor(Diagonal):
    """One pass over the matrix gives the pivots of the rows from `first` on.

    If one is bad, the elimination from `analyse` is needed after all, to remedy it or to name it.
    """

    def __init__(
        self,
        backend: Backend,
        settings: Any,
        first: int,
        analyse: Callable[[Csr], Elimination],
        csr: Csr,
        choices: tuple[str, ...],
    ) -> None:
        self.backend, self._settings, self._first = backend, settings, first
        self._analyse, self._choices = analyse, choices
        self._elimination: Elimination | None = None
        diagonal, self.notes = self._inverted_pivots(csr)
        super().__init__(backend, diagonal)

    def stage(self, csr: Csr) -> Commit:
        diagonal, notes = self._inverted_pivots(csr)

        def commit() -> None:
            self.diagonal[:], self.notes = diagonal, notes

        return commit

    def _inverted_pivots(self, csr: Csr) -> tuple[Array, tuple[str, ...]]:
        backend, settings = self.backend, self._settings
        if settings._tries_formula():
            inverses = backend.xp.empty(csr.n, csr.dtype)
            backend.row_kernels(kernels.Reduction, csr, csr.dtype).invert_pivots(
                csr.indptr, csr.indices, csr.values, int(settings._needs_hermitian), inverses
            )
            if backend.finite_test()(inverses):
                return inverses[self._first :].copy(), self._choices
        elimination = self._elimination = self._elimination or self._analyse(csr)
        values, remedies = elimination.factorize(csr)
        with np.errstate(all="ignore"):
            inverses = 1 / elimination.upper.cut(backend, values).values
            if not elimination.lower.unit:
                inverses /= elimination.lower.cut(backend, values).values
        return inverses, self._choices + remedies
