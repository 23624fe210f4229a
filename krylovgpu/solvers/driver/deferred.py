"""A rank's preconditioner, made to keep step with those of the other ranks."""

import math

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.operator import Composition, Operator


class Deferring(Composition):
    """An error in the middle of a step would leave the others waiting. It is held back in `errors`,
    and NaN ends the solve on all ranks at once."""

    def __init__(self, inner: Operator, errors: list[Exception]) -> None:
        super().__init__(inner.n, inner.dtype, inner)
        self._errors = errors

    def bind(self, width: int = 1) -> Apply:
        inner, errors = self.parts[0].bind(width), self._errors

        def apply(r: Array, z: Array) -> None:
            try:
                inner(r, z)
            except Exception as error:
                errors[:] = errors or [error]
                z.fill(math.nan)

        return apply
