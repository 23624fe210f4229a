"""The two forms in which users give an operator: its entries, or a function."""

from functools import partial

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, ApplyWithDots, Backend, Relaxation
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared import products
from krylovgpu.backends.shared.storage import store
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.operators.operator import Operator


class Stored(Operator):
    """It may be rectangular, and shared among ranks."""

    label = "matrix"

    def __init__(self, backend: Backend, csr: Csr) -> None:
        super().__init__(backend, csr.own_rows, csr.dtype)
        self._share_among(ranks_of(csr))
        self.storage = store(backend, csr)

    def bind(self, width: int = 1) -> Apply:
        return self.storage.bind(width)

    def bind_adding(self, width: int = 1) -> Apply:
        return partial(self.storage.relax, how=Relaxation(back=1.0))

    def residual(self, b: Array, x: Array, out: Array) -> None:
        """``out = b − A x``"""
        self.storage.relax(x, out, Relaxation(b))

    def bind_with_dots(self, width: int = 1) -> ApplyWithDots:
        return self.storage.bind(width)

    def apply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        self.storage.multiply_with_magnitudes(x, y, magnitudes)

    def adjoint(self) -> "Stored":
        return Stored(self.backend, products.adjoint(self.backend, self.storage.to_csr()))

    def stage(self, csr: Csr) -> Commit:
        return partial(self.storage.set_values, csr)


class Function(Operator):
    is_recordable = takes_blocks = False

    def __init__(self, backend: Backend, function: UserFunction, dtype: DType) -> None:
        super().__init__(backend, function.n, dtype)
        self.function, self.label, self.notes = function, function.label, function.notes
        self.rounds = not function.is_linear

    def bind(self, width: int = 1) -> Apply:
        return self.apply_with_magnitudes

    def apply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array = None) -> None:
        self.function.apply(self.backend, x, y, self.dtype)

    def adjoint(self) -> Operator:
        return Function(self.backend, self.function.adjoint(), self.dtype)
