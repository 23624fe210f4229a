"""Two ways for a shared matrix to use an operator that was not made for its shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.backends.shared import products
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.backends.shared.rows import assembled
from krylovgpu.errors import FIRST_ROW, ZeroPivotError
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.given import Stored
from krylovgpu.operators.operator import Composition, Operator
from krylovgpu.operators.product import Product
from krylovgpu.sparse import algebra


class OnDiagonalBlock(Composition):
    """Its one part is for this rank's diagonal block, and so ignores the other ranks."""

    def __init__(self, inner: Operator) -> None:
        super().__init__(inner.n, inner.dtype, inner)

    def bind(self, width: int = 1) -> Apply:
        return self.parts[0].bind(width)

    def adjoint(self) -> Operator:
        return OnDiagonalBlock(self.parts[0].adjoint())

    def stage(self, csr: Csr) -> Commit:
        return self.parts[0].stage(algebra.diagonal_block(self.backend, csr))


class Redistributed(Product):
    """For the matrix permuted across ranks; `rows` are the global ones that this rank then has.

    `set_up` gets that matrix, and a function that moves a vector likewise. `blame` is the user and
    the remedy for a bad pivot, whose row is given as the caller numbers it.
    """

    def __init__(
        self,
        backend: Backend,
        csr: Csr,
        rows: Array,
        set_up: Callable[[Csr, Callable[[Array], Array]], Operator],
        blame: tuple[str, str],
    ) -> None:
        assert csr.halo
        self.backend, self._blame, self._rows = backend, blame, rows - csr.halo.first
        halo, steps = csr.halo.reaching(rows), np.arange(len(rows) + 1, dtype=np.int32)
        forth = Csr(steps, halo.to_local(rows), np.ones(len(rows), csr.dtype))
        self._forth = forth = forth.mapped(backend.adopt).with_halos(halo)
        self._back = assembled(backend, products.adjoint(backend, forth))
        with self._moved(csr) as moved:
            self.inner = set_up(moved, lambda x: with_ghosts(backend, forth, x)[forth.indices])
        super().__init__(Stored(backend, self._back), self.inner, Stored(backend, forth))
        self.label = self.inner.label

    def stage(self, csr: Csr) -> Commit:
        with self._moved(csr) as moved:
            return self.inner.stage(moved)

    @contextmanager
    def _moved(self, csr: Csr) -> Iterator[Csr]:
        moved = algebra.multiply(self.backend, self._forth, csr, self._back).astype(csr.dtype)
        try:
            yield replace(moved, found_hermitian=csr.found_hermitian)
        except ZeroPivotError as error:
            (user, remedy), row = self._blame, int(self._rows[error.row - FIRST_ROW.get()])
            raise zero_pivot(user, row, error.kind, remedy) from None
