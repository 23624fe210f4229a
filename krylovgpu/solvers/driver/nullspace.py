"""The `nullspace` option: its orthonormal basis, and the test that it is one."""

from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ALONE, Ranks, ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.held import held, is_sparse
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.inputs.system import System
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.projection import Projection
from krylovgpu.solvers.driver.bases import Basis, DenseBasis, SparseBasis
from krylovgpu.solvers.driver.norms import TwoNorm
from krylovgpu.sparse.null_vectors import constants_of_parts, orthonormal

_NAME = "nullspace"
_INDEPENDENT_FROM = 1e-10  # of a vector's norm
_MOST_DENSE = 2  # with more sparse vectors, it pays to keep them so


def checked_vectors(backend: Backend, given: Any, A: System, dtype: DType) -> Array | SparseBasis:
    """One in each row, in double precision; or a finished basis, which is for one rank."""
    n, is_whole = A.n, ranks_of(A) is ALONE
    if isinstance(given, str):
        if given == "constant":
            return backend.xp.ones((1, n), widened(dtype))
        if given != "auto":
            raise InputError(
                f"{_NAME} must be 'constant' or an array of vectors, or 'auto', not {given!r}"
            )
        if not (is_whole and isinstance(A, Csr)):
            raise InputError(f"{_NAME}='auto' needs all the entries of A; pass the vectors")
        return SparseBasis(backend, orthonormal(constants_of_parts(backend, A, dtype)), dtype)
    if is_sparse(given):
        given = held(_NAME, given).in_scipy()
        refuse_complex(_NAME, given.dtype, dtype)
        has_units = (np.bincount(given.indices) == 1).any()
        if is_whole and given.shape[0] == n and (given.shape[1] > _MOST_DENSE or has_units):
            Q = orthonormal(given.astype(widened(given.dtype)))
            if Q is not None and Q.shape[1]:
                return SparseBasis(backend, Q, dtype)
    vectors = Vectors.checked(_NAME, given, n)
    refuse_complex(_NAME, vectors.dtype, dtype)
    return vectors.finite_columns(backend, widened(dtype))


def orthonormal_basis(backend: Backend, ranks: Ranks, columns: Array | SparseBasis) -> Basis:
    """A vector that depends on the earlier ones is left out."""
    if isinstance(columns, SparseBasis):
        return columns
    basis, norm = list[Array](), TwoNorm(backend, ranks, columns.shape[1], columns.dtype)
    for column in columns:
        vector = column.copy() if basis else column
        for project in (
            [Projection(backend, ranks, basis, columns.dtype).bind()] * 2 if basis else []
        ):
            project(vector, vector)
        if (left := norm(vector)) > (_INDEPENDENT_FROM * norm(column) if basis else 0):
            basis.append(vector / left)
    if not basis and any(ranks.gather(columns.size)):
        raise InputError(f"{_NAME} holds only zeros")
    return DenseBasis(backend, ranks, basis)


def check_nullspace(
    backend: Backend, ranks: Ranks, whole_basis: Basis, A: System, dtype: DType
) -> None:
    """The adjoint of a function or of a distributed matrix is taken on trust."""
    wide, basis = widened(dtype), whole_basis.samples()
    if isinstance(A, UserFunction):
        _require_null(ranks, basis, "A", Function(backend, A, dtype), dtype)
        return
    rounding = max(A.dtype, dtype, key=lambda kind: np.finfo(kind).eps)
    stored = Stored(backend, A.astype(wide))
    _require_null(ranks, basis, "A", stored, rounding)
    if not (A.halo or A.found_hermitian):
        _require_null(ranks, basis, "Aᴴ", stored.adjoint(), rounding)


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
