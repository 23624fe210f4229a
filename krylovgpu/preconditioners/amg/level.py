"""One level of a hierarchy during the set-up, and what leads from it to the next."""

from dataclasses import dataclass
from typing import Protocol

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Scaling
from krylovgpu.backends.protocol import Backend


@dataclass(frozen=True)
class Level:
    """All in double precision. The finest matrix is scaled to a diagonal of magnitude 1.

    Attributes
    ----------
    modes : (n, k) array
        The near null space, which the next level must reproduce.
    roots, inverses : array
        ``1 / √|d|`` and ``1 / d`` for the diagonal `d`; zero for an unknown that has no energy.
    weights : array
        Those of ℓ1-Jacobi. The eigenvalues of ``weights · A`` are at most 1 in magnitude.
    """

    A: Csr
    modes: Array
    roots: Array
    inverses: Array
    weights: Array

    @classmethod
    def of(cls, backend: Backend, A: Csr, diagonal: Array, modes: Array, noise: float) -> "Level":
        """`diagonal` holds positions in `A`; entries there count as zero up to `noise`."""
        roots, inverses = inverted_diagonal(backend, A, diagonal, noise)
        weights = backend.xp.empty_like(roots)
        kernels = backend.row_kernels(Scaling, A, A.dtype)
        kernels.l1_weights(A.indptr, A.indices, A.values, roots, inverses, weights)
        return cls(A, modes, roots, inverses, weights)


class Transfer(Protocol):
    """The patterns of the restriction `R` and the prolongator `P`, and the way to their values."""

    R: Csr
    P: Csr

    def operators(self, level: Level) -> tuple[Csr, Csr, Array]:
        """R, P and the modes of the next level."""


def inverted_diagonal(
    backend: Backend, A: Csr, positions: Array, noise: float
) -> tuple[Array, Array]:
    roots, inverses = (backend.xp.empty(A.n, A.dtype) for _ in range(2))
    kernels = backend.kernels(Scaling, A.n, A.dtype, sums=0)
    kernels.invert_diagonal(A.values, positions, noise, roots, inverses)
    return roots, inverses


def scaled(backend: Backend, left: Array, A: Csr, right: Array) -> Csr:
    """``diag(left) A diag(right)``"""
    values = backend.xp.empty_like(A.values)
    kernels = backend.row_kernels(Scaling, A, A.dtype)
    kernels.scale_entries(A.indptr, A.indices, A.values, left, right, values)
    return A.with_values(values)


def squared_entries(A: Csr) -> Csr:
    return A.with_values(A.values * A.values.conj())
