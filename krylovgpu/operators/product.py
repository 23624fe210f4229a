"""Operators applied one after another."""

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.operator import Composition, Operator


class Product(Composition):
    """As in ``A B C``, the last is applied first."""

    def __init__(self, *factors: Operator) -> None:
        super().__init__(factors[0].n, factors[0].dtype, *factors)

    def bind(self, width: int = 1) -> Apply:
        return self._ending_in(self.parts[0].bind(width), width)

    def bind_adding(self, width: int = 1) -> Apply:
        return self._ending_in(self.parts[0].bind_adding(width), width)

    def _ending_in(self, last: Apply, width: int) -> Apply:
        firsts = [factor.bind(width) for factor in self.parts[:0:-1]]
        results = [self.backend.vector_block(f.n, width, f.dtype) for f in self.parts[:0:-1]]

        def apply(x: Array, y: Array) -> None:
            for factor, result in zip(firsts, results, strict=True):
                factor(x, result)
                x = result
            last(x, y)

        return apply

    def adjoint(self) -> Operator:
        return Product(*(factor.adjoint() for factor in reversed(self.parts)))

    def operand(self, width: int = 1) -> Array:
        return self.parts[-1].operand(width)
