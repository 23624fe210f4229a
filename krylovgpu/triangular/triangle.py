"""One triangle of a pattern, and where its entries come from."""

from dataclasses import dataclass

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend


@dataclass(frozen=True)
class Triangle:
    """New values on the source's pattern give a new triangle by one gather."""

    sources: Csr  # its values are positions in the source
    lower: bool
    unit: bool  # the diagonal is left out, and counts as ones
    conjugated: bool = False
    whole: bool = False  # the source is this triangle itself
    by_rows: bool = False  # each row's entries lie side by side in the source

    @classmethod
    def of(
        cls, backend: Backend, csr: Csr, lower: bool, unit: bool = False, first: int = 0
    ) -> "Triangle":
        """Of the rows and columns from `first` on."""
        return cls(backend.triangle(csr, lower, unit, first), lower, unit, by_rows=True)

    def as_own_source(self, backend: Backend) -> "Triangle":
        positions = backend.xp.arange(self.sources.nnz, dtype=self.sources.dtype)
        return Triangle(self.sources.with_values(positions), self.lower, self.unit, whole=True)

    def transposed(self, backend: Backend, conjugate: bool) -> "Triangle":
        """Stored by rows once more: a solve that scatters along columns is much slower."""
        sources = backend.transpose(self.sources)
        return Triangle(sources, not self.lower, self.unit, self.conjugated != conjugate)

    def cut(self, backend: Backend, source_values: Array) -> Csr:
        values = source_values if self.whole else backend.take(source_values, self.sources.values)
        triangle = self.sources.with_values(values)
        return triangle.conjugated() if self.conjugated else triangle
