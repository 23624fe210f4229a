"""Factors of a scaled and permuted matrix, applied in the caller's numbering."""

from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.diagonal import Diagonal
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.permuted import Gather
from krylovgpu.operators.product import Product
from krylovgpu.sparse.matching import Lines


class Pivoted(Operator):
    """``M = Cᴴ U⁻¹ L⁻¹ R``, where ``L U ≈ R A Cᴴ``. An update may replace it, buffers and all."""

    _whole: Operator
    _parts: tuple[Any, Lines, Lines]  # the first has the `factor` of a `TrianglePair`

    def bind(self, width: int = 1) -> Apply:
        return self._whole.bind(width)

    def adjoint(self) -> Operator:
        return self._whole.adjoint()

    def factor(self, lower: bool) -> Csr:
        """With the scaling taken out, in such a way that L keeps its unit diagonal."""
        backend, (pair, rows, columns) = self.backend, self._parts
        factor, left = pair.factor(lower), backend.adopt(1 / rows.scales)
        right = backend.adopt(rows.scales if lower else 1 / columns.scales)
        scales = left[backend.entry_rows(factor.indptr, factor.nnz)] * right[factor.indices]
        return replace(factor, values=(scales * factor.values).astype(factor.dtype))

    def orders(self) -> tuple[Array, ...]:
        return tuple(self.backend.adopt(lines.order) for lines in self._parts[1:])

    def _replacement(
        self, pair: Operator, rows: Lines, columns: Lines, notes: tuple[str, ...]
    ) -> Commit:
        whole = Product(self._moving(columns).adjoint(), pair, self._moving(rows))

        def commit() -> None:
            self._whole, self._parts, self.notes = whole, (pair, rows, columns), notes
            self.revision += 1

        return commit

    def _moving(self, lines: Lines) -> Operator:
        backend, order = self.backend, self.backend.adopt(lines.order, np.dtype(np.int32))
        scaling = Diagonal(backend, backend.adopt(lines.scales, self.dtype))
        return Product(scaling, Gather(backend, order, self.dtype))


def matching_notes(rows: Lines) -> tuple[str, ...]:
    n = len(rows.order)
    moved = np.count_nonzero(rows.order != np.arange(n))
    return (f"moved {moved:,} of {n:,} rows to put large entries on the diagonal",) * bool(moved)
