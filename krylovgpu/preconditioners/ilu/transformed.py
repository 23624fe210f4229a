"""Factors of a scaled and permuted matrix, applied in the caller's numbering."""

from dataclasses import replace

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.preconditioners.ilu.factors import Factored, TrianglePair
from krylovgpu.preconditioners.inverse import Inverse
from krylovgpu.sparse.matching import Lines


class Transformed(Inverse):
    """``M = C U⁻¹ L⁻¹ R``, where ``L U ≈ R A C``.

    R and C are stored as matrices of one entry a row, whose products a GPU can record.
    """

    def __init__(
        self, backend: Backend, dtype: DType, pair: TrianglePair, rows: Lines, columns: Lines
    ) -> None:
        self.pair, self.rows, self.columns = pair, rows, columns
        self._backend, self._dtype = backend, dtype
        position = np.argsort(columns.order)
        self._gather, self._scatter = (
            backend.matrix(self._one_entry_a_row(lines))
            for lines in (rows, Lines(position, columns.scales[position]))
        )
        self._given, self._solved = (backend.xp.zeros(len(position), dtype) for _ in range(2))

    def apply(self, r: Array, z: Array) -> None:
        self._gather.multiply(r, self._given)
        self.pair.apply(self._given, self._solved)
        self._scatter.multiply(self._solved, z)

    def bind(self, width: int) -> Apply:
        gather, solve, scatter = self._gather, self.pair.bind(width), self._scatter
        given, solved = (
            self._backend.vector_block(len(self._given), width, self._dtype) for _ in range(2)
        )

        def apply(r: Array, z: Array) -> None:
            gather.multiply(r, given)
            solve(given, solved)
            scatter.multiply(solved, z)

        return apply

    def adjoint(self) -> Inverse:
        mirrored = self.pair.conjugate_transposed()
        return Transformed(self._backend, self._dtype, mirrored, self.columns, self.rows)

    def _one_entry_a_row(self, lines: Lines) -> Csr:
        backend = self._backend
        return Csr(
            backend.xp.arange(len(lines.order) + 1, dtype=np.int32),
            backend.adopt(lines.order, np.dtype(np.int32)),
            backend.adopt(lines.scales, self._dtype),
        )


class Replaceable(Factored):
    """Factors that an update may have to replace, buffers and all."""

    _backend: Backend
    _current: Transformed

    def apply(self, r: Array, z: Array) -> None:
        self._current.apply(r, z)

    def bind(self, width: int) -> Apply:
        return self._current.bind(width)

    def adjoint(self) -> Inverse:
        return self._current.adjoint()

    def factor(self, lower: bool) -> Csr:
        """With the scaling taken out, in such a way that L keeps its unit diagonal."""
        backend, current = self._backend, self._current
        factor = current.pair.factor(lower)
        left = backend.adopt(1 / current.rows.scales)
        right = backend.adopt(current.rows.scales if lower else 1 / current.columns.scales)
        scales = left[backend.entry_rows(factor.indptr, factor.nnz)] * right[factor.indices]
        return replace(factor, values=(scales * factor.values).astype(factor.dtype))

    def orders(self) -> tuple[Array, Array]:
        rows, columns = self._current.rows.order, self._current.columns.order
        return self._backend.adopt(rows), self._backend.adopt(columns)

    def _replacement(self, new: Transformed, notes: tuple[str, ...]) -> Commit:
        def commit() -> None:
            self._current, self.notes = new, notes
            self.revision += 1

        return commit


def matching_notes(rows: Lines) -> tuple[str, ...]:
    n = len(rows.order)
    moved = np.count_nonzero(rows.order != np.arange(n))
    return (f"moved {moved:,} of {n:,} rows to put large entries on the diagonal",) * bool(moved)
