"""Projecting away from a few vectors, or from many sparse ones."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.operators.given import Stored
from krylovgpu.operators.operator import Operator


class Projection(Operator):
    """``y = x − Q Qᴴ x`` for an orthonormal `basis` Q. Here `y` may be `x`."""

    is_hermitian = True

    def __init__(self, backend: Backend, ranks: Ranks, basis: list[Array], dtype: DType) -> None:
        super().__init__(backend, len(basis[0]), dtype)
        self._ranks, self._basis = ranks, [q.astype(dtype, copy=False) for q in basis]

    def bind(self, width: int = 1, shares: Array = None) -> Apply:
        """`shares` receives ``Qᴴx``."""
        backend, ranks = self.backend, self._ranks
        kernels = backend.kernels(Vectors, self.n, self.dtype, width=width)
        scratch = backend.vector_block(1, width, widened(self.dtype))
        terms = [
            (q, scratch if shares is None else shares[k : k + 1]) for k, q in enumerate(self._basis)
        ]

        def apply(x: Array, y: Array) -> None:
            for q, share in terms:
                kernels.share_along(q, x, share)
                ranks.total(backend, share)
                kernels.remove_share(q, share, x, y)
                x = y

        return apply


class SparseProjection(Operator):
    """As `Projection`, for the orthonormal columns of a sparse Q, on one rank."""

    is_hermitian = True

    def __init__(self, backend: Backend, Q: Csr) -> None:
        super().__init__(backend, Q.n, Q.dtype)
        self._spread = Stored(backend, Q)
        self._gather = Stored(backend, backend.transpose(Q).conjugated())

    def bind(self, width: int = 1, shares: Array = None) -> Apply:
        gather, spread, subtract = (
            self._gather.bind(width),
            self._spread.bind(width),
            self.backend.xp.subtract,
        )
        shares, part = (
            self._gather.operand(width) if shares is None else shares,
            self.operand(width),
        )

        def apply(x: Array, y: Array) -> None:
            gather(x, shares)
            spread(shares, part)
            with np.errstate(all="ignore"):  # the stop rule reports what is not finite
                subtract(x, part, out=y)

        return apply
