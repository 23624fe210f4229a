"""Samples by which to judge a matrix. They are the same at every call, and on every device.

All are on the host. Of a shared matrix, every rank gets the whole sample, in global numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.halo import bounds_of
from krylovgpu.backends.shared.rows import positions_in, spans_of

_SAMPLES = 4096
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fall in step with no grid


class Extent(NamedTuple):
    """The rows and the entries of a matrix, on all ranks."""

    n: int
    nnz: int

    @classmethod
    def of(cls, csr: Csr) -> "Extent":
        if csr.halo is None:
            return cls(csr.n, csr.nnz)
        return cls(*csr.halo.ranks.sum(np.array([csr.own_rows, csr.nnz])).tolist())

    @property
    def mean_length(self) -> float:
        return self.nnz / max(self.n, 1)


def total_rows(csr: Csr) -> int:
    """Of a square matrix, with no communication."""
    return csr.halo.total if csr.halo else csr.n


def sample(backend: Backend, csr: Csr, count: int) -> Array:
    """On the device, this rank's part of a sample of things of which it has `count`.

    Even steps could fall in step with the unknowns of a node.
    """
    ranks = ranks_of(csr)
    bounds = bounds_of(ranks, count)
    first, total = bounds[ranks.rank], bounds[-1]
    chosen = np.random.default_rng(0).integers(total, size=min(total, _SAMPLES)) - first
    return backend.adopt(chosen[(chosen >= 0) & (chosen < count)].astype(np.int32))


def sample_entries(backend: Backend, csr: Csr) -> tuple[Array, Array, Array]:
    """Their rows, columns and values."""
    positions = sample(backend, csr, csr.nnz)
    rows = backend.xp.searchsorted(csr.indptr, positions, "right") - 1
    rows, columns, values = map(
        backend.to_host, (rows, csr.indices[positions], csr.values[positions])
    )
    if csr.halo is None:
        return rows, columns, values
    join = csr.halo.ranks.join
    return join(rows + csr.halo.first), join(csr.halo.to_global(columns)), join(values)


def entries_at(backend: Backend, csr: Csr, rows: Array, columns: Array) -> Array:
    """With zero where none is stored."""
    if halo := csr.halo:
        is_own = halo.owns(rows)
        rows, columns = rows[is_own] - halo.first, halo.to_local(columns[is_own])
    places = backend.adopt(np.array([rows, columns], np.int32))
    found = backend.to_host(backend.take(csr.values, backend.locate(csr, *places)))
    if halo is None:
        return found
    values = np.zeros(len(is_own), csr.dtype)
    values[is_own] = found
    return halo.ranks.sum(values)


class Mirrored(NamedTuple):
    """A sample of entries, and those across the diagonal from them."""

    ours: Array
    theirs: Array
    is_diagonal: Array

    @classmethod
    def of(cls, backend: Backend, csr: Csr) -> "Mirrored":
        rows, columns, values = sample_entries(backend, csr)
        return cls(values, entries_at(backend, csr, columns, rows), rows == columns)


def spread(count: int, below: int) -> Array:
    """So many numbers, of which any first few are spread evenly too."""
    return (np.arange(1, count + 1) * _GOLDEN_RATIO % 1 * below).astype(np.int64)


class Rows(NamedTuple):
    """Some rows of a square matrix. `owners` has each entry's place in `numbers`."""

    numbers: Array
    lengths: Array
    owners: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, backend: Backend, csr: Csr, numbers: Array, most: int | None = None) -> "Rows":
        """Of a longer row, only `most` entries are fetched."""
        halo = csr.halo
        places = np.flatnonzero(halo.owns(numbers)) if halo else np.arange(len(numbers))
        starts, lengths = spans_of(backend, csr, numbers[places] - (halo.first if halo else 0))
        counts = np.minimum(lengths, most or csr.nnz)
        columns, values = backend.fetch(positions_in(starts, counts), csr.indices, csr.values)
        owners = np.repeat(places, counts)
        if halo is None:
            return cls(numbers, lengths, owners, columns, values)
        parts = halo.ranks.gather((places, lengths, owners, halo.to_global(columns), values))
        places, lengths, owners, columns, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((columns, owners))
        return cls(numbers, lengths[places.argsort()], owners[order], columns[order], values[order])

    @property
    def rows(self) -> Array:
        return self.numbers[self.owners]

    def sums(self, terms: Array) -> Array:
        """Of a term for each entry, row by row."""
        if np.iscomplexobj(terms):
            return self.sums(terms.real) + 1j * self.sums(terms.imag)
        return np.bincount(self.owners, terms, len(self.numbers))


def median(backend: Backend, csr: Csr, values: Array) -> Any:
    """By magnitude, of values that belong to rows of `csr`; across ranks, of a sample of them."""
    if csr.halo:
        values = csr.halo.ranks.join(backend.to_host(values[sample(backend, csr, len(values))]))
    return values[abs(values).argsort()[len(values) // 2]].item()
