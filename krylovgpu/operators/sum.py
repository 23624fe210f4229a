"""Adding operators."""

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.operator import Composition, Operator


class Sum(Composition):
    def __init__(self, *terms: Operator) -> None:
        super().__init__(terms[0].n, terms[0].dtype, *terms)

    def bind(self, width: int = 1) -> Apply:
        first, *others = self.parts
        applies = [first.bind(width), *(term.bind_adding(width) for term in others)]

        def apply(x: Array, y: Array) -> None:
            for apply_term in applies:
                apply_term(x, y)

        return apply

    def adjoint(self) -> Operator:
        return Sum(*(term.adjoint() for term in self.parts))
