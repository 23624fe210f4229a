"""The coarse matrix ``R A P``, for any values on fixed patterns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.properties import diagonal_positions

# A P is the largest thing that a set-up forms, so its values are formed in pieces of about this.
PIECE_ENTRIES = 2**26


class TooDense(Exception):
    """A product would have more entries than it was allowed."""


def bounded_pattern(backend: Backend, left: Csr, right: Csr, most_entries: float) -> Csr:
    pattern = backend.product_pattern(left, right, int(min(most_entries, MAX_ENTRIES)))
    if pattern is None:
        raise TooDense
    return pattern


class Galerkin:
    """`most_entries` limits ``A P`` and ``R A P``; `diagonal` holds positions in the latter."""

    def __init__(
        self, backend: Backend, R: Csr, A: Csr, P: Csr, most_entries: tuple[float, float]
    ) -> None:
        self._backend = backend
        self._AP = bounded_pattern(backend, A, P, most_entries[0])
        self._coarse = bounded_pattern(backend, R, self._AP, most_entries[1])
        self.diagonal = diagonal_positions(backend, self._coarse)
        self._pieces = _pieces(R, min(-(-self._AP.nnz // PIECE_ENTRIES), R.n))

    def product(self, R: Csr, A: Csr, P: Csr) -> Csr:
        if not self._pieces:
            return self._coarse.with_values(self._values(R, A, P, self._AP, self._coarse))
        values = []
        for coarse, fine in self._pieces:
            part = R.rows(*coarse)
            part = replace(part, indices=part.indices - np.int32(fine[0]))
            patterns = (self._AP.rows(*fine), self._coarse.rows(*coarse))
            values.append(self._values(part, A.rows(*fine), P, *patterns))
        return self._coarse.with_values(self._backend.xp.concatenate(values))

    def _values(self, R: Csr, A: Csr, P: Csr, AP: Csr, coarse: Csr) -> Array:
        AP = AP.with_values(self._backend.product_values(A, P, AP))
        return self._backend.product_values(R, AP, coarse)


def _pieces(R: Csr, count: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Ranges of coarse rows, each with the range of fine rows that it reads."""
    if count < 2:
        return []
    pieces = []
    for coarse in pairwise(R.n * k // count for k in range(count + 1)):
        read = R.rows(*coarse).indices
        pieces.append((coarse, (int(read.min()), int(read.max()) + 1) if len(read) else (0, 0)))
    # In a scattered numbering each piece reads nearly everything, and nothing is saved.
    return pieces if sum(end - first for _, (first, end) in pieces) <= 1.5 * R.width else []
