"""Conjugate transposes of matrices on one pattern."""

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared import products


class Adjoints:
    """From the second on it keeps their pattern, so only those who update pay for its memory."""

    def __init__(self) -> None:
        self._is_first = True
        self._sources: Csr | None = None

    def of(self, backend: Backend, csr: Csr) -> Csr:
        if self._is_first or csr.values.ndim > 1 or csr.halo:
            self._is_first = False
            return products.adjoint(backend, csr)
        sources = self._sources = self._sources or backend.transposed_positions(csr)
        return sources.with_values(backend.take(csr.values, sources.values)).conjugated()
