"""Samples by which to judge a matrix. They are the same at every call, and on every device."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend

_SAMPLES = 4096
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fall in step with no grid


def sample(backend: Backend, count: int) -> Array:
    """Numbers below `count`. Even steps could fall in step with the unknowns of a node."""
    chosen = np.random.default_rng(0).integers(count, size=min(count, _SAMPLES), dtype=np.int32)
    return backend.adopt(chosen)


def sample_entries(backend: Backend, csr: Csr) -> tuple[Array, Array, Array]:
    """Their rows, columns and values."""
    positions = sample(backend, csr.nnz)
    rows = backend.xp.searchsorted(csr.indptr, positions, "right") - 1
    return rows.astype(np.int32), csr.indices[positions], csr.values[positions]


def spread(count: int, below: int) -> Array:
    """So many numbers on the host, of which any first few are spread evenly too."""
    return (np.arange(1, count + 1) * _GOLDEN_RATIO % 1 * below).astype(np.int32)


class Rows(NamedTuple):
    """Some rows of a matrix, on the host. `owners` has each entry's place in `numbers`."""

    numbers: Array
    lengths: Array
    owners: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, backend: Backend, csr: Csr, numbers: Array, most: int | None = None) -> "Rows":
        """Of a longer row, only the first `most` entries are fetched."""
        starts, ends = backend.to_host(
            csr.indptr.take(backend.adopt(np.add.outer([0, 1], numbers)))
        )
        counts = np.minimum(ends - starts, most or csr.nnz)
        owners = np.repeat(np.arange(len(numbers)), counts)
        positions = backend.adopt(
            np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]
        )
        columns, values = (
            backend.to_host(array.take(positions)) for array in (csr.indices, csr.values)
        )
        return cls(numbers, ends - starts, owners, columns, values)

    @property
    def rows(self) -> Array:
        return self.numbers[self.owners]

    def sums(self, terms: Array) -> Array:
        """Of a real term for each entry, row by row."""
        return np.bincount(self.owners, terms, len(self.numbers))
