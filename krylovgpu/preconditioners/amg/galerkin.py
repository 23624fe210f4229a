"""The coarse matrix ``R A P``, for any values on fixed patterns."""

import math
from functools import partial

from krylovgpu.backends.arrays import MAX_ENTRIES, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared import products
from krylovgpu.sparse.sampling import Extent


class TooDense(Exception):
    """A product would have more entries than it was allowed."""


class Galerkin:
    """`most_entries` limits ``A P`` and ``R A P`` on all ranks together, and counts blocks as one.

    The patterns of blocks are small, and are kept. Those of single entries would be a third of a
    solver's memory, and cost little more to find along with the values.
    """

    def __init__(
        self, backend: Backend, most_entries: tuple[float, float] = (math.inf,) * 2
    ) -> None:
        self._backend, self._patterns, self._most_entries = backend, list[Csr](), most_entries

    def product(self, R: Csr, A: Csr, P: Csr) -> Csr:
        first, second = self._most_entries
        if A.halo:  # the rows of a rank may fill in more than most
            first *= min(1, 2 * A.halo.ranks.max(A.nnz) / max(Extent.of(A).nnz, 1))
        most = int(min(first, MAX_ENTRIES)), int(min(second, MAX_ENTRIES))
        multiply = self._backend.triple_product if A.values.ndim == 1 else self._of_blocks
        product = products.triple(self._backend, R, A, P, partial(multiply, most_entries=most))
        if product is None or Extent.of(product).nnz > second:
            raise TooDense
        return product

    def _of_blocks(self, R: Csr, A: Csr, P: Csr, most_entries: tuple[int, int]) -> Csr | None:
        backend = self._backend
        if not self._patterns:
            AP = backend.product_pattern(A, P, most_entries[0])
            RAP = AP and backend.product_pattern(R, AP, most_entries[1])
            if not (AP and RAP):
                return None
            self._patterns = [AP, RAP]
        AP = backend.block_product(A, P, self._patterns[0])
        return backend.block_product(R, AP, self._patterns[1])
