"""A starting guess from the last few solutions: the combination with the least residual.

P. F. Fischer, Comput. Methods Appl. Mech. Engrg. 163 (1998). Solutions in a sequence are nearly
parallel, so each adds to the basis Z only what the others could not give of it. The columns of
``W = A Z`` are then nearly orthonormal, and a reflection makes room by turning the oldest out.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.operators.given import Stored
from krylovgpu.solvers.driver.matrix import SystemMatrix
from krylovgpu.solvers.driver.norms import TwoNorm, rescaling

MOST_SOLUTIONS = 100
_NOISE = 1e-14  # of ‖b‖ in a new direction, and of the trace of WᴴW


class RecentSolutions:
    """Vectors have the widened type, and the solver's own numbering."""

    def __init__(
        self, backend: Backend, ranks: Ranks, matrix: SystemMatrix, n: int, dtype: DType, most: int
    ) -> None:
        self._backend, self._ranks, self._matrix, self._most = backend, ranks, matrix, most
        xp, wide, group = backend.xp, widened(dtype), kernels.SHARES_AT_ONCE
        self._kernels = backend.kernels(kernels.Span, n, wide, sums=group)
        self._norm = TwoNorm(backend, ranks, n, wide)
        self._both, self._dtype = xp.empty((2, most + 1, n), wide), dtype
        self._Z, self._W = self._both
        self._spare, self._weights = xp.empty(n, wide), xp.empty(most + 1, wide)
        self._sums = xp.zeros((most + 1, most + group), wide)
        self._gram = self._in_basis = np.zeros((0, 0), wide)  # WᴴW; the solutions, oldest first
        self._last_fit: tuple[Array, Array, Array] = None, None, None
        self._bound: tuple[Any, Any] = None, None  # the matrix, and its product
        self.has_new_matrix = False

    def __len__(self) -> int:
        return len(self._gram)

    def start(self, b: Array, x0: Array | None) -> Array | None:
        """`x0`, or zero, plus what the recent solutions can give of the rest; in the value type."""
        self._follow_matrix()
        self._last_fit = None, None, None  # the caller may have changed b in place
        if not self:
            return x0
        if x0 is None:
            x, rest = self._backend.xp.zeros_like(b), b
        else:
            x, image = x0.astype(b.dtype), self._W[len(self)]
            self._multiply(x, image)
            rest = b - image
        return self._plus(x, self._fit(rest)).astype(self._dtype, copy=False)

    def add(self, x: Array, b: Array | None = None, b_norm: float = 0.0) -> None:
        """`b` is about ``A x``."""
        self._follow_matrix()
        if b is None:
            self._multiply(x, b := self._backend.xp.empty_like(x))
            b_norm = self._norm(b)
        count, known = len(self), self._fit(b)
        self._last_fit, pair = (None, None, None), self._both[:, count]
        self._combine(x, -known, pair[0])
        self._multiply(*pair)
        unit, shares = 1.0, self._shares([pair[1]], [count + 1])[:, 0]
        if rescaling(shares[-1].real) != 1:
            pair /= (unit := b_norm or 1.0)
            shares = self._shares([pair[1]], [count + 1])[:, 0]
        if not _NOISE * b_norm / unit < (size := math.sqrt(shares[-1].real)) < math.inf:
            return
        pair /= size
        gram, in_basis = np.zeros((2, count + 1, count + 1), self._gram.dtype)
        gram[:-1, :-1], gram[:-1, -1], gram[-1, -1] = self._gram, shares[:-1] / size, 1
        gram[-1] = gram[:, -1].conj()
        in_basis[:-1, :-1], in_basis[:-1, -1], in_basis[-1, -1] = self._in_basis, known, size * unit
        self._gram, self._in_basis = gram, in_basis
        if count == self._most:
            self._drop_oldest()

    def solutions(self) -> list[Array]:
        """The oldest first."""
        zero = self._backend.xp.zeros_like
        return [self._plus(zero(self._spare), weights) for weights in self._in_basis.T]

    def _drop_oldest(self) -> None:
        newer, first = self._in_basis[:, 1:], np.eye(len(self))[0]
        normal = _solved(self._in_basis.conj().T, first)  # the direction that only the oldest needs
        normal = normal / abs(normal).max() if normal.any() else normal + first
        normal /= np.linalg.norm(normal)
        normal[-1] += np.sign(normal[-1]) or 1
        normal /= np.linalg.norm(normal)
        kept = (np.eye(len(self)) - 2 * np.outer(normal, normal.conj()))[:-1]
        gram, count = kept @ self._gram @ kept.conj().T, len(self)
        self._gram = self._in_basis = gram[:0, :0]  # so that Ctrl-C leaves nothing half turned
        self._backend.assign(self._weights, normal)
        for vectors in (self._Z, self._W):
            self._kernels.reflect(vectors, self._weights, count)
        self._gram, self._in_basis = gram, kept @ newer

    def _follow_matrix(self) -> None:
        if self.has_new_matrix and (count := len(self)):
            images = list(self._W[:count])
            for z, w in zip(self._Z, images, strict=False):
                self._multiply(z, w)
            upper = np.triu(self._shares(images, range(1, count + 1)))
            self._gram = upper + upper.conj().T - np.diag(upper.diagonal())
            if not np.isfinite(self._gram).all():
                self._gram = self._in_basis = self._gram[:0, :0]
        self.has_new_matrix = False

    def _fit(self, b: Array) -> Array:
        """The c that minimises ``‖b − W c‖``."""
        if not self:
            return self._gram.ravel()
        if self._last_fit[0] is b and self._last_fit[1] is self._gram:
            return self._last_fit[2]
        ridge = _NOISE * self._gram.trace() * np.eye(len(self))  # W may be of lower rank
        weights = _solved(self._gram + ridge, self._shares([b], [len(self)])[:, 0])
        self._last_fit = b, self._gram, weights
        return weights

    def _shares(self, vectors: list[Array], counts: Sequence[int]) -> Array:
        """``Wᴴ vectors``, each for so many first columns of W. The `counts` rise."""
        sums, group = self._sums[: len(vectors)], kernels.SHARES_AT_ONCE
        for x, own, count in zip(vectors, sums, counts, strict=True):
            for first in range(0, count, group):
                self._kernels.shares(self._W[first:], min(group, count - first), x, own[first:])
        self._ranks.total(self._backend, sums)
        return self._backend.to_host(sums)[:, : counts[-1]].T.copy()

    def _plus(self, x: Array, weights: Array) -> Array:
        self._combine(x, weights, x)
        return x

    def _combine(self, x: Array, weights: Array, out: Array) -> None:
        if self:
            self._backend.assign(self._weights[: len(self)], np.ascontiguousarray(weights))
        self._kernels.add_combination(self._Z, self._weights, len(self), x, out)

    def _multiply(self, x: Array, out: Array) -> None:
        A = self._matrix.exact
        if self._bound[0] is not A:  # the product for true residuals takes twice the time
            slow = partial(A.apply_with_magnitudes, magnitudes=self._spare)
            self._bound = A, A.bind() if isinstance(A, Stored) else slow
        self._bound[1](x, out)


def _solved(matrix: Array, right_side: Array) -> Array:
    """Zeros, which do no harm, if there is no finite solution."""
    from scipy.linalg import get_lapack_funcs

    *_, x, fault = get_lapack_funcs("gesv", [matrix])(matrix, right_side)
    return x if not fault and np.isfinite(x).all() else np.zeros_like(x)
