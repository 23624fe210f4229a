"""Corrections made in turn, each from the residual that the earlier ones leave."""

from collections.abc import Sequence
from typing import NamedTuple

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.diagonal import Identity
from krylovgpu.operators.given import Stored
from krylovgpu.operators.operator import Composition, Operator


class Correction(NamedTuple):
    """``x += inverse (restriction b − matrix x)``, where no `restriction` is the identity.

    `matrix` need hold only the columns in which `x` can be nonzero by then.
    """

    inverse: Operator
    matrix: Stored
    restriction: Operator | None = None


class InTurn(Composition):
    """``x = first b``, and then each of the `corrections`."""

    def __init__(self, first: Operator, corrections: Sequence[Correction]) -> None:
        parts = (part for correction in corrections for part in correction if part)
        super().__init__(first.n, first.dtype, first, *parts)
        self.first, self.corrections = first, corrections

    def bind(self, width: int = 1) -> Apply:
        steps = [self.first.bind(width), *(_bound(each, width) for each in self.corrections)]

        def apply(b: Array, x: Array) -> None:
            for step in steps:
                step(b, x)

        return apply

    def adjoint(self) -> Operator:
        return _AdjointInTurn(self)


def _bound(correction: Correction, width: int) -> Apply:
    inverse, matrix, restriction = correction
    add, residual = inverse.bind_adding(width), matrix.operand(width)
    restrict = restriction and restriction.bind(width)
    restricted = restriction and matrix.operand(width)

    def correct(b: Array, x: Array) -> None:
        if restrict:
            restrict(b, restricted)
        matrix.residual(restricted if restrict else b, x, residual)
        add(residual, x)

    return correct


class _AdjointInTurn(Composition):
    """The same steps from last to first. Each takes its part out of what is left of `b`."""

    def __init__(self, original: InTurn) -> None:
        self._original, self._last = original, original.first.adjoint()
        shared = {each.matrix for each in original.corrections}
        matrices = {matrix: matrix.adjoint() for matrix in shared}
        self._steps = [
            (inverse.adjoint(), matrices[matrix], restriction and restriction.adjoint())
            for inverse, matrix, restriction in original.corrections[::-1]
        ]
        parts = (part for step in self._steps for part in step if part)
        super().__init__(original.n, original.dtype, self._last, *parts)

    def bind(self, width: int = 1) -> Apply:
        backend, last = self.backend, self._last.bind_adding(width)
        rests = [self.operand(width) for _ in range(2)]
        steps = [
            (
                inverse.bind(width),
                backend.vector_block(inverse.n, width, self.dtype),
                (extension or Identity(backend, self.n, self.dtype)).bind_adding(width),
                matrix,
            )
            for inverse, matrix, extension in self._steps
        ]

        def apply(b: Array, x: Array) -> None:
            x.fill(0)
            for k, (solve, part, add, matrix) in enumerate(steps):
                solve(b, part)
                add(part, x)
                matrix.residual(b, part, rests[k % 2])
                b = rests[k % 2]
            last(b, x)

        return apply

    def adjoint(self) -> Operator:
        return self._original
