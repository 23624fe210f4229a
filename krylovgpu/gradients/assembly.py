"""From stored entries, in any order and with duplicates, to a canonical matrix."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign.library import SparseArrays
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, describe_entry
from krylovgpu.inputs.vectors import first_non_finite


class Pattern(NamedTuple):
    """Where a framework stores entries, not yet checked."""

    layout: str  # "csr", "csc" or "coo"
    n: int
    is_padded: bool  # entries out of range are ignored, as in JAX
    first: Array  # index pointers, or the rows of COO
    second: Array


class Assembly:
    """The analysis of a pattern, after which new values need no sort and no search."""

    def __init__(self, backend: Backend, pattern: Pattern) -> None:
        xp, n = backend.xp, pattern.n
        self.backend = backend
        self._given = pattern._replace(first=pattern.first.copy(), second=pattern.second.copy())
        stored, rows, columns = _Entries(pattern).coordinates(backend)
        keys = rows.astype(np.int64) * n + columns
        self._order = self._starts = None
        self._sums: list[tuple[Array, int]] = []
        if len(keys) < len(pattern.second) or first_true(keys[1:] <= keys[:-1]) is not None:
            order = xp.argsort(keys, kind="stable")
            self._order, keys = stored[order], keys[order]
            keys = self._plan_sums(keys)
        indptr = xp.searchsorted(keys, xp.arange(n + 1, dtype=np.int64) * n)
        self._indices = indptr.astype(np.int32), (keys % n).astype(np.int32)

    def serves(self, backend: Backend, pattern: Pattern) -> bool:
        ours = self._given
        return (
            backend is self.backend
            and pattern[:3] == ours[:3]
            and backend.are_equal((ours.first, pattern.first), (ours.second, pattern.second))
        )

    def matrix(self, values: Array) -> CheckedMatrix:
        """It may hold `values` themselves."""
        if self._order is not None:
            values = values[self._order]
        for targets, distance in self._sums:
            values[targets] += values[targets + distance]
        if self._starts is not None:
            values = values[self._starts]
        csr = Csr(*self._indices, self.backend.adopt(values))
        if (position := first_non_finite(self.backend, csr.values)) is not None:
            entry = describe_entry("A", csr, position)
            raise InputError(f"{entry} is {csr.values[position]}; it must be finite")
        return CheckedMatrix(csr, self.backend.name)

    def _plan_sums(self, keys: Array) -> Array:
        """Duplicates are added in pairs, in a fixed order, so equal values give an equal matrix."""
        xp = self.backend.xp
        rank = xp.arange(len(keys)) - xp.searchsorted(keys, keys)
        distance = 1
        while len(sources := xp.flatnonzero(rank % (2 * distance) == distance)):
            self._sums.append((sources - distance, distance))
            distance *= 2
        if not self._sums:
            return keys
        self._starts = xp.flatnonzero(rank == 0)
        return keys[self._starts]


class _Entries(StoredMatrix):
    """A pattern under the checks that every matrix gets."""

    def __init__(self, pattern: Pattern) -> None:
        layout, n, self._is_padded, first, second = pattern
        if first.dtype.kind not in "iu" or second.dtype.kind not in "iu":
            raise InputError(f"the indices of A must be integers, not {first.dtype, second.dtype}")
        super().__init__("A", SparseArrays(layout, (n, n), second, first, second))

    def coordinates(self, backend: Backend) -> tuple[Array, Array, Array]:
        """The positions, rows and columns of the entries that are not padding."""
        rows, columns, n = self._given.indptr, self._given.indices, self.n
        if self._format != "coo":
            indptr, nnz = self._pointers(backend, self._given, n)
            if nnz < len(columns) and not self._is_padded:
                raise InputError(f"A.indptr ends at {nnz}, but A has {len(columns)} values")
            rows, columns = backend.entry_rows(indptr, nnz), columns[:nnz]
        if self._format == "csc":
            rows, columns = columns, rows
        stored = backend.xp.arange(len(rows), dtype=np.int32)
        if self._is_padded:
            stored = stored[(rows.astype(np.int64) < n) & (columns.astype(np.int64) < n)]
            rows, columns = rows[stored], columns[stored]
        rows = self._indices(backend, rows, "row", n)
        return stored, rows, self._indices(backend, columns, "column", n)
