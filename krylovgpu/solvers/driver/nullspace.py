"""The `nullspace` option: its orthonormal basis, and the test that it is one."""

from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.inputs.system import System
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.projection import Projection
from krylovgpu.solvers.driver.norms import TwoNorm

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
    basis, norm = list[Array](), TwoNorm(backend, ranks, columns.shape[1], columns.dtype)
    for column in columns:
        vector = column.copy()
        for project in (
            [Projection(backend, ranks, basis, columns.dtype).bind()] * 2 if basis else []
        ):
            project(vector, vector)
        if (left := norm(vector)) > _INDEPENDENT_FROM * norm(column):
            basis.append(vector / left)
    if not basis and any(ranks.gather(columns.size)):
        raise InputError(f"{_NAME} holds only zeros")
    return basis


def check_nullspace(
    backend: Backend, ranks: Ranks, basis: list[Array], system: System, dtype: DType
) -> None:
    """The adjoint of a function or of a distributed matrix is out of reach, and taken on trust."""
    A, wide = system.local, basis[0].dtype
    if isinstance(A, UserFunction):
        _require_null(ranks, basis, "A", Function(backend, A, dtype), dtype)
        return
    rounding = max(A.dtype, dtype, key=lambda kind: np.finfo(kind).eps)
    block = Stored(backend, A.astype(wide))
    whole = system.coupling.product(backend, wide, None)(block) if system.coupling else block
    _require_null(ranks, basis, "A", whole, rounding)
    if not (system.coupling or A.found_hermitian):
        _require_null(ranks, basis, "Aᴴ", block.adjoint(), rounding)


def _require_null(ranks: Ranks, basis: list[Array], name: str, A: Operator, dtype: DType) -> None:
    """Against what `A` makes of a vector with no pattern in it."""
    xp, image = A.backend.xp, A.backend.xp.empty_like(basis[0])
    apply, norm = A.bind(), TwoNorm(A.backend, ranks, len(image), image.dtype)

    def gain(vector: Array) -> float:
        apply(vector, image)
        return norm(image) / norm(vector)

    usual = gain(xp.sin(xp.arange(1.0, len(image) + 1) ** 2 + ranks.rank).astype(image.dtype))
    size = max(map(gain, basis))
    if size > np.finfo(dtype).eps ** 0.6 * usual:
        raise InputError(
            f"{_NAME} is not in the null space of {name}, which shrinks it to only "
            f"{size / usual:.1e} of an ordinary vector. It must span the null space of both A and "
            "Aᴴ; pass check=False if the difference is only noise."
        )
