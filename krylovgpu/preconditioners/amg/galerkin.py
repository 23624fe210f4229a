"""The coarse matrix ``R A P``, for any values on fixed patterns."""

from krylovgpu.backends.arrays import MAX_ENTRIES, Csr
from krylovgpu.backends.protocol import Backend


class TooDense(Exception):
    """A product would have more entries than it was allowed."""


class Galerkin:
    """`most_entries` limits ``A P`` and ``R A P``, and counts blocks as one.

    The patterns of blocks are small, and are kept. Those of single entries would be a third of a
    solver's memory, and cost little more to find along with the values.
    """

    def __init__(
        self, backend: Backend, most_entries: tuple[float, float] = (MAX_ENTRIES,) * 2
    ) -> None:
        self._backend, self._patterns = backend, list[Csr]()
        first, second = (int(min(most, MAX_ENTRIES)) for most in most_entries)
        self._most_entries = first, second

    def product(self, R: Csr, A: Csr, P: Csr) -> Csr:
        backend, most = self._backend, self._most_entries
        if A.values.ndim == 1:
            return _if_allowed(backend.triple_product(R, A, P, most))
        if not self._patterns:
            AP = _if_allowed(backend.product_pattern(A, P, most[0]))
            self._patterns = [AP, _if_allowed(backend.product_pattern(R, AP, most[1]))]
        AP = backend.block_product(A, P, self._patterns[0])
        return backend.block_product(R, AP, self._patterns[1])


def _if_allowed(product: Csr | None) -> Csr:
    if product is None:
        raise TooDense
    return product
