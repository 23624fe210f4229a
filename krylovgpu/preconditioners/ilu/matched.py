"""Factors with no fill, of a matrix whose large entries have been brought to the diagonal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, ZeroPivotError
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.ilu.factors import TrianglePair
from krylovgpu.preconditioners.ilu.pivoted import Pivoted, matching_notes
from krylovgpu.sparse.matching import Lines, on_host, scale_and_match

_REMEDY = "Pass boost=(tol, value) to replace small pivots, or use ILUT, which pivots."
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class _Matching:
    """One matching and scaling, for any values on one pattern."""

    user: str
    rows: Lines
    columns: Lines
    sources: Csr  # the matched pattern, whose values are positions in A
    weights: Array  # of each of its entries

    @classmethod
    def of(cls, backend: Backend, csr: Csr, user: str) -> "_Matching":
        rows, columns = scale_and_match(on_host(backend, csr), csr.dtype, user)
        position = backend.adopt(np.argsort(rows.order), np.dtype(np.int32))
        new_rows = position[backend.entry_rows(csr.indptr, csr.nnz)]
        entries = backend.xp.arange(csr.nnz, dtype=np.int32)
        sources = backend.from_triplets(csr.n, new_rows, csr.indices, entries)
        weights = backend.adopt(rows.scales)[backend.entry_rows(sources.indptr, csr.nnz)]
        weights *= backend.adopt(columns.scales)[sources.indices]
        return cls(user, rows, columns, sources, weights)

    def give(self, backend: Backend, csr: Csr, work: Callable[[Csr], _Answer]) -> _Answer:
        """Do `work` on the matched matrix, and name a bad pivot in the caller's numbering."""
        with np.errstate(over="ignore"):  # which the factorisation reports
            values = self.weights * backend.take(csr.values, self.sources.values)
            matched = self.sources.with_values(values.astype(csr.dtype, copy=False))
        try:
            return work(matched)
        except ZeroPivotError as error:
            row = int(self.rows.order[error.row - FIRST_ROW.get()])
            raise zero_pivot(self.user, row, error.kind, _REMEDY) from None


class MatchedFactors(Pivoted):
    """An update keeps the matching and the analysis, unless they then meet a zero pivot."""

    def __init__(
        self, backend: Backend, csr: Csr, user: str, factorize: Callable[[Csr], Operator]
    ) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        self._user, self._factorize = user, factorize
        self._stage_anew(csr)()

    def stage(self, csr: Csr) -> Commit:
        try:
            commit_factors = self._matching.give(self.backend, csr, self._factors.stage)
        except ZeroPivotError:
            return self._stage_anew(csr)

        def commit() -> None:
            commit_factors()
            self.notes = matching_notes(self._matching.rows) + self._factors.notes

        return commit

    def _stage_anew(self, csr: Csr) -> Commit:
        matching = _Matching.of(self.backend, csr, self._user)
        factors = matching.give(self.backend, csr, self._factorize)
        rows, columns, (permutation, pair) = matching.rows, matching.columns, factors.unpermuted()
        if permutation:
            order = self.backend.to_host(permutation.order)
            rows, columns = rows.then(order), columns.then(order)
        assert isinstance(pair, TrianglePair)
        replace = self._replacement(pair, rows, columns, matching_notes(matching.rows) + pair.notes)

        def commit() -> None:
            replace()
            self._matching, self._factors, self.label = matching, factors, factors.label

        return commit
