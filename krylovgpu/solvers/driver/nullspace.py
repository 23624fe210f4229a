"""The `nullspace` option: an orthonormal basis, and projections away from it."""

import math
from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Apply, Backend, Operator
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs.operators import MatrixFree, UserFunction
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.preconditioners.inverse import Inverse, Wrapper
from krylovgpu.solvers.driver.norms import two_norm
from krylovgpu.solvers.driver.system import System

_NAME = "nullspace"
_INDEPENDENT_FROM = 1e-10  # of a vector's norm


def checked_vectors(backend: Backend, given: Any, n: int, dtype: DType) -> Array:
    """One in each row, in double precision."""
    if isinstance(given, str):
        if given != "constant":
            raise InputError(f"{_NAME} must be 'constant' or an array of vectors, not {given!r}")
        return backend.xp.ones((1, n), widened(dtype))
    vectors = Vectors.checked(_NAME, given, n)
    refuse_complex(_NAME, vectors.dtype, dtype)
    return vectors.finite_columns(backend, widened(dtype))


def orthonormal_basis(backend: Backend, ranks: Ranks, columns: Array) -> list[Array]:
    """A vector that depends on the earlier ones is left out."""
    projector = Projector(backend, ranks, [], columns.shape[1], columns.dtype)
    for column in columns:
        vector, norm = column.copy(), projector.norm(column)
        for _ in range(2):
            projector.apply(vector, vector)
        if (left := projector.norm(vector)) > _INDEPENDENT_FROM * norm:
            projector.basis.append(vector / left)
    if not projector.basis and any(ranks.gather(columns.size)):
        raise InputError(f"{_NAME} holds only zeros")
    return projector.basis


class Projector:
    """``x − Q Qᴴ x``, for vectors of one type, in batches of `width`."""

    def __init__(
        self,
        backend: Backend,
        ranks: Ranks,
        basis: list[Array],
        n: int,
        dtype: DType,
        width: int = 1,
    ) -> None:
        self.basis = [vector.astype(dtype, copy=False) for vector in basis]
        self._backend, self._kernels = backend, backend.kernels("vectors", n, dtype, width=width)
        self._ranks, self._share = ranks, backend.vector_block(1, width, widened(dtype))

    def apply(self, x: Array, out: Array) -> None:
        """`out` may be `x`."""
        for vector in self.basis:
            self._remove(vector, x, out)
            x = out

    def split(self, x: Array) -> float:
        """Project one vector in place, and return the norm of what was removed."""
        shares = []
        for vector in self.basis:
            self._remove(vector, x, x)
            shares.append(abs(self._backend.to_host(self._share)[0]))
        return math.hypot(*shares)

    def norm(self, x: Array) -> float:
        return two_norm(self._backend, self._ranks, self._kernels, x, self._share)

    def _remove(self, vector: Array, x: Array, out: Array) -> None:
        self._kernels.share_along(vector, x, self._share)
        self._ranks.total(self._backend, self._share)
        self._kernels.remove_share(vector, self._share, x, out)


class Projected(Wrapper):
    """Factors of a singular matrix amplify its null space hugely, so both sides are projected."""

    def __init__(
        self,
        backend: Backend,
        ranks: Ranks,
        inner: Inverse,
        basis: list[Array],
        n: int,
        dtype: DType,
    ) -> None:
        self._backend, self._ranks, self._shape = backend, ranks, (n, dtype)
        self._basis = [vector.astype(dtype, copy=False) for vector in basis]
        super().__init__(inner)

    def _around(self, inner: Apply, width: int) -> Apply:
        n, dtype = self._shape
        projector = Projector(self._backend, self._ranks, self._basis, n, dtype, width)
        projected = self._backend.vector_block(n, width, dtype)

        def apply(r: Array, z: Array) -> None:
            projector.apply(r, projected)
            inner(projected, z)
            projector.apply(z, z)

        return apply


def check_nullspace(
    backend: Backend, ranks: Ranks, basis: list[Array], system: System, dtype: DType
) -> None:
    """The adjoint of an operator or of a distributed matrix is out of reach, and taken on trust."""
    A, require_null = system.local, partial(_require_null, backend, ranks, basis)
    if isinstance(A, UserFunction):
        require_null("A", MatrixFree(backend, A, dtype), dtype)
        return
    rounding, wide = max(A.dtype, dtype, key=lambda kind: np.finfo(kind).eps), basis[0].dtype
    block = backend.matrix(A.astype(wide))
    if system.coupling:
        require_null("A", system.coupling.product(backend, wide, None)(block), rounding)
        return
    require_null("A", block, rounding)
    if not A.found_hermitian:
        adjoint = backend.transpose(A.astype(wide)).conjugated()
        require_null("Aᴴ", backend.matrix(adjoint), rounding)


def _require_null(
    backend: Backend, ranks: Ranks, basis: list[Array], name: str, A: Operator, dtype: DType
) -> None:
    """Against what `A` makes of a vector with no pattern in it."""
    xp, image = backend.xp, backend.xp.empty_like(basis[0])
    norm = Projector(backend, ranks, [], len(image), image.dtype).norm

    def gain(vector: Array) -> float:
        A.multiply(vector, image)
        return norm(image) / norm(vector)

    usual = gain(xp.sin(xp.arange(1.0, len(image) + 1) ** 2 + ranks.rank).astype(image.dtype))
    size = max(map(gain, basis))
    if size > np.finfo(dtype).eps ** 0.6 * usual:
        raise InputError(
            f"{_NAME} is not in the null space of {name}, which shrinks it to only "
            f"{size / usual:.1e} of an ordinary vector. It must span the null space of both A and "
            "Aᴴ; pass check=False if the difference is only noise."
        )
