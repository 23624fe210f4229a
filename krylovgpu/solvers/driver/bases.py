"""An orthonormal basis of a null space: a few dense vectors, or any number of sparse ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.operators.projection import Projection, SparseProjection
from krylovgpu.sparse import algebra


class DenseBasis:
    """It may be empty."""

    is_amplified = True  # by a preconditioner, as the factors of a singular matrix do hugely

    def __init__(self, backend: Backend, ranks: Ranks, vectors: list[Array]) -> None:
        self._backend, self._ranks, self._vectors = backend, ranks, vectors

    def __len__(self) -> int:
        return len(self._vectors)

    def permuted(self, order: Array) -> "DenseBasis":
        return DenseBasis(self._backend, self._ranks, [vector[order] for vector in self._vectors])

    def projection(self, dtype: DType) -> Projection:
        return Projection(self._backend, self._ranks, self._vectors, dtype)

    def samples(self) -> list[Array]:
        """Vectors that are null only if the whole basis is."""
        return self._vectors

    def as_given(self) -> Any:
        return np.transpose([self._backend.to_host(vector) for vector in self._vectors])


class SparseBasis:
    """`Q` is SciPy's. A column with one entry stands for an empty row and column of A."""

    def __init__(self, backend: Backend, Q: Any, dtype: DType) -> None:
        self._backend, self._Q = backend, Q.astype(widened(dtype)).sorted_indices()
        is_alone = np.bincount(Q.indices, minlength=len(self)) == 1
        self._empty_rows = np.repeat(np.arange(Q.shape[0]), np.diff(Q.indptr))[is_alone[Q.indices]]
        self.is_amplified, self._pivot = not is_alone.all(), 0.0

    def __len__(self) -> int:
        return self._Q.shape[1]

    def permuted(self, order: Array) -> "SparseBasis":
        return SparseBasis(self._backend, self._Q[self._backend.to_host(order)], self._Q.dtype)

    def projection(self, dtype: DType) -> SparseProjection:
        Q, adopt = self._Q, self._backend.adopt
        indptr, indices = (adopt(array, np.dtype(np.int32)) for array in (Q.indptr, Q.indices))
        return SparseProjection(
            self._backend, Csr(indptr, indices, adopt(Q.data, dtype), columns=len(self))
        )

    def samples(self) -> list[Array]:
        weights = np.random.default_rng(0).uniform(1, 2, len(self))
        return [self._backend.adopt(self._Q @ weights)]

    def as_given(self) -> Any:
        return self._Q

    def with_pivots(self, A: Csr, undo: bool = False) -> Csr:
        """`A` with ±1 on the diagonal of its empty rows, so that any preconditioner takes it.

        Their unknowns are projected to zero, so no product with an iterate changes.
        """
        if not len(self._empty_rows):
            return A
        backend = self._backend
        if not undo:
            self._pivot = self._pivot or (-1.0 if take_diagonal(backend, A).real.sum() < 0 else 1.0)
        rows = backend.adopt(self._empty_rows, np.dtype(np.int32))
        pivots = backend.xp.full(len(rows), -self._pivot if undo else self._pivot, A.dtype)
        filled = algebra.add(backend, A, backend.from_triplets(A.n, rows, rows, pivots))
        return replace(filled, block_hint=A.block_hint, found_hermitian=A.found_hermitian)


Basis = DenseBasis | SparseBasis
