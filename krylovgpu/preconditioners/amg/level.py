"""One level of a hierarchy during the set-up, and what leads from it to the next."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Strength
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.sparse.sampling import total_rows

# A node whose connections cancel less of its diagonal is left to the smoother. In an aggregate it
# would hold its neighbours still.
_LEAST_SHARE = 0.2


class Diagonal(NamedTuple):
    """``1 / √|d|``, ``1 / d`` and ``√|d|`` for the diagonal `d`; zero where it has no energy."""

    roots: Array
    inverses: Array
    sizes: Array
    extremes: Array  # the largest root, the largest |d|, and 1 if a root is zero

    @classmethod
    def of(
        cls, backend: Backend, A: Csr, noise: float, extremes: Array, with_sizes: bool = False
    ) -> "Diagonal":
        xp = backend.xp
        vectors = (xp.empty(length, A.dtype) for length in (A.n, A.n, A.n * with_sizes))
        diagonal = cls(*vectors, extremes)  # type: ignore[call-arg]
        kernels = backend.kernels(Strength, A.n, A.dtype, sums=0)
        kernels.invert_diagonal(A.indptr, A.indices, A.values, noise, *diagonal)
        return diagonal


class Level(ABC):
    """All in double precision. What the last level does not need is only worked out on demand.

    The cycle works with ``diag(roots) A diag(roots)``, and `sizes` undo that. Both are `None` if
    `A` is scaled already.

    Attributes
    ----------
    modes : (n, k) array
        The near null space, which the next level must reproduce.
    noise : float
        A diagonal entry counts as zero up to this.
    extremes : array
        As for `Diagonal`, over this level and the others that are scaled. The square of the first
        bounds their weights.
    """

    roots: Array = None
    sizes: Array = None

    def __init__(
        self, backend: Backend, A: Csr, modes: Array, noise: float, extremes: Array
    ) -> None:
        self.backend, self.A, self.modes, self.noise = backend, A, modes, noise
        self.extremes = extremes

    @property
    def rows(self) -> int:
        """On this rank."""
        return len(self.modes)

    @property
    def total_rows(self) -> int:
        return total_rows(self.A) * self.A.block[0]

    def with_ghosts(self, vector: Array) -> Array:
        """For a kernel that reads it at the columns of `A`."""
        return with_ghosts(self.backend, self.A, vector)

    @property
    def scaled_modes(self) -> Array:
        return self.modes if self.sizes is None else self.sizes[:, None] * self.modes

    @property
    @abstractmethod
    def weights(self) -> Array:
        """The smoother's. The eigenvalues of ``weights · A`` are at most 1 in magnitude."""

    @abstractmethod
    def graph(self) -> "ScalarLevel":
        """A row for each node, by which the strength of connections is judged."""

    def adjoint(self, A: Csr) -> "Level":
        """The level of `A`, which is the adjoint of this one's."""
        return self.coarser(A, self.modes, self.noise)

    @abstractmethod
    def coarser(self, A: Csr, modes: Array, noise: float) -> "Level": ...


class ScalarLevel(Level):
    """One mode, and the weights of ℓ1-Jacobi."""

    @classmethod
    def unscaled(cls, backend: Backend, A: Csr, modes: Array, diagonal: Diagonal) -> "ScalarLevel":
        """The finest matrix is used where it lies, since a scaled copy would raise the peak."""
        level = cls(backend, A, modes, 0.0, backend.xp.zeros(3))
        level.diagonal, level.roots, level.sizes = diagonal, diagonal.roots, diagonal.sizes
        return level

    @cached_property
    def diagonal(self) -> Diagonal:
        return Diagonal.of(self.backend, self.A, self.noise, self.extremes)

    @cached_property
    def mode(self) -> Array:
        """With its ghosts."""
        return self.with_ghosts(self.modes[:, 0])

    @cached_property
    def _weighed(self) -> tuple[Array, Array]:
        A, xp, roots = self.A, self.backend.xp, self.with_ghosts(self.diagonal.roots)
        weights, strongest = xp.empty(A.n, A.dtype), xp.empty(A.n, np.float64)
        self.backend.row_kernels(Strength, A, A.dtype).weigh_rows(
            *(_with_empty_ghost_rows(xp, A), A.indices, A.values, roots, self.diagonal.inverses),
            *(self.mode, _LEAST_SHARE, weights, strongest),
        )
        return weights, strongest

    @property
    def weights(self) -> Array:
        return self._weighed[0]

    @property
    def strongest(self) -> Array:
        """Each node's greatest strength of connection; zero if it needs no aggregate."""
        return self._weighed[1]

    def graph(self) -> "ScalarLevel":
        return self

    def adjoint(self, A: Csr) -> "ScalarLevel":
        level = self.coarser(A, self.modes, self.noise)
        level.diagonal = self.diagonal._replace(inverses=conjugated(self.diagonal.inverses))
        return level

    def coarser(self, A: Csr, modes: Array, noise: float) -> "ScalarLevel":
        return ScalarLevel(self.backend, A, modes, noise, self.extremes)


class Transfer(Protocol):
    def operators(self, level: Level) -> tuple[Csr, Csr, Array]:
        """R and P, on the same patterns at every call, and the modes of the next level."""


def _with_empty_ghost_rows(xp: Any, A: Csr) -> Array:
    """Its `indptr`. A ghost whose units differ widely is thus taken to only fix a value."""
    return xp.append(A.indptr, xp.full(A.width - A.n, A.nnz, np.int32)) if A.halo else A.indptr


def conjugated(values: Array) -> Array:
    return values.conj() if values.dtype.kind == "c" else values


def squared_entries(A: Csr) -> Csr:
    return A.with_values(A.values * conjugated(A.values))
