"""One triangle of a pattern, and where its entries come from."""

from dataclasses import dataclass

import numpy as np

from krylovgpu.backends.protocol import Array, Backend, Csr, TriangularSolver


@dataclass(frozen=True)
class Triangle:
    """New values on the source's pattern give a new triangle by one gather."""

    sources: Csr  # its values are places in the source
    lower: bool
    unit: bool  # the diagonal is left out, and counts as ones
    conjugated: bool = False

    @classmethod
    def of(cls, backend: Backend, csr: Csr, lower: bool, unit: bool = False) -> "Triangle":
        xp, rows = backend.xp, backend.entry_rows(csr.indptr, csr.nnz)
        near, far = (csr.indices, rows) if lower else (rows, csr.indices)
        places = xp.flatnonzero(near < far if unit else near <= far).astype(np.int32)
        indptr = xp.searchsorted(places, csr.indptr).astype(np.int32)
        return cls(Csr(indptr, csr.indices[places], places), lower, unit)

    def transposed(self, backend: Backend, conjugate: bool) -> "Triangle":
        """Stored by rows once more: a solve that scatters along columns is much slower."""
        own = self.sources
        rows = backend.entry_rows(own.indptr, own.nnz)
        sources = backend.from_triplets(own.n, own.indices, rows, own.values)
        return Triangle(sources, not self.lower, self.unit, self.conjugated != conjugate)

    def cut(self, source_values: Array) -> Csr:
        values = source_values[self.sources.values]
        return self.sources.with_values(values.conj() if self.conjugated else values)

    def solver(self, backend: Backend, source_values: Array) -> TriangularSolver:
        return backend.triangular_solver(self.cut(source_values), self.lower, self.unit)
