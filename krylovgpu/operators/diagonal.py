"""Scaling."""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.operators.operator import Operator


class Diagonal(Operator):
    """As a preconditioner, it is applied inside the methods' own kernels."""

    def __init__(self, backend: Backend, diagonal: Array) -> None:
        super().__init__(backend, len(diagonal), diagonal.dtype)
        self.diagonal, self.is_hermitian = diagonal, diagonal.dtype.kind != "c"

    def bind(self, width: int = 1) -> Apply:
        multiply, diagonal = self.backend.xp.multiply, self.diagonal
        diagonal = diagonal[:, None] if width > 1 else diagonal

        def apply(x: Array, y: Array) -> None:
            with np.errstate(all="ignore"):  # the stop rule reports what is not finite
                multiply(diagonal, x, out=y)

        return apply

    def adjoint(self) -> Operator:
        return self if self.is_hermitian else Diagonal(self.backend, self.diagonal.conj())


class Identity(Operator):
    is_hermitian = True

    def bind(self, width: int = 1) -> Apply:
        return lambda x, y, copy=self.backend.xp.copyto: copy(y, x)  # type: ignore[misc]
