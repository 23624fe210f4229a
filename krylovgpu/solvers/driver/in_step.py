"""A rank's preconditioner, made to keep step with those of the other ranks."""

import math

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply
from krylovgpu.preconditioners.inverse import Inverse, Wrapper


class InStep(Wrapper):
    """An error in the middle of a step would leave the others waiting. It is held back, and NaN
    ends the solve on all ranks at once."""

    def __init__(self, inner: Inverse, pointwise: bool, rounds: bool) -> None:
        self._errors: list[Exception] = []
        super().__init__(inner)
        self.pointwise, self.rounds = pointwise, rounds
        self.diagonal = inner.diagonal if pointwise else None

    def raise_deferred(self) -> None:
        if self._errors:
            raise self._errors.pop()

    def _around(self, inner: Apply, width: int) -> Apply:
        errors = self._errors

        def apply(r: Array, z: Array) -> None:
            try:
                inner(r, z)
            except Exception as error:
                errors[:] = errors or [error]
                z.fill(math.nan)

        return apply
