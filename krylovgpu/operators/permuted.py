"""Permuting."""

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.operators.restricted import Restriction
from krylovgpu.sparse.ordering import Permutation, inverse_of


class Gather(Restriction):
    """``y = x[order]``, for a permutation."""

    def __init__(self, backend: Backend, order: Array, dtype: DType) -> None:
        super().__init__(backend, order, len(order), dtype)

    def adjoint(self) -> Operator:
        return Gather(self.backend, inverse_of(self.backend, self.rows), self.dtype)


class Permuted(Product):
    """`inner` is for the permuted matrix. A solver permutes A to match, and applies it alone."""

    def __init__(self, permutation: Permutation, inner: Operator) -> None:
        orders = (permutation.position, permutation.order)
        back, forth = (Gather(inner.backend, order, inner.dtype) for order in orders)
        super().__init__(back, inner, forth)
        self._permutation, self._inner = permutation, inner

    def adjoint(self) -> Operator:
        return Permuted(self._permutation, self._inner.adjoint())

    def stage(self, csr: Csr) -> Commit:
        return self._inner.stage(self._permutation.apply(csr))

    def unpermuted(self) -> tuple[Permutation | None, Operator]:
        return self._permutation, self._inner
