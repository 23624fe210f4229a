"""Smoothed aggregation's transfer between two levels.

P. Vaněk, J. Mandel and M. Brezina, Computing 56 (1996). For a matrix that is not Hermitian the
restriction is smoothed with the adjoint, which keeps coarse matrices upwinded: M. Sala and
R. Tuminaro, SIAM J. Sci. Comput. 31 (2008).
"""

from dataclasses import dataclass, replace

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Prolongation
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.amg.aggregation import Strength
from krylovgpu.preconditioners.amg.galerkin import bounded_pattern
from krylovgpu.preconditioners.amg.level import Level

# Times the ℓ1 weights, which overestimate the spectrum; hence more than the textbook's 4/3.
# Where R and P differ, more than 1 could turn the sign of one of them and not of the other.
_DAMPING_HERMITIAN, _DAMPING_OTHERWISE = 1.5, 1.0
_INDEPENDENT_FROM = 1e-20  # of a mode's squared norm within an aggregate


@dataclass(frozen=True)
class Aggregates:
    """`of_rows` has `count` for a row that belongs to none; `members` has a row for each."""

    of_rows: Array
    count: int
    members: Csr

    @classmethod
    def listed(cls, backend: Backend, of_rows: Array, count: int) -> "Aggregates":
        rows = backend.xp.arange(len(of_rows) + 1, dtype=np.int32)
        members = backend.transposed_positions(Csr(rows, of_rows, of_rows, columns=count + 1))
        return cls(of_rows, count, Csr(members.indptr[:-1], members.indices, of_rows[:0]))


class _Adjoint:
    """The conjugate transpose, for any values on one pattern."""

    def __init__(self, backend: Backend, pattern: Csr) -> None:
        self._backend = backend
        self.sources = backend.transposed_positions(pattern)

    def of(self, csr: Csr) -> Csr:
        values = self._backend.take(csr.values, self.sources.values)
        return self.sources.with_values(values).conjugated()


class _MirroredLevel:
    """A level's adjoint. Most patterns are symmetric, and then only the positions are kept."""

    def __init__(self, backend: Backend, A: Csr) -> None:
        sources, equal = backend.transposed_positions(A), backend.xp.array_equal
        is_symmetric = equal(sources.indptr, A.indptr) and equal(sources.indices, A.indices)
        self._backend, self._positions = backend, sources.values
        self._pattern = None if is_symmetric else sources

    def of(self, level: Level) -> Level:
        values = self._backend.take(level.A.values, self._positions).conj()
        A = (self._pattern or level.A).with_values(values)
        return replace(level, A=A, inverses=level.inverses.conj(), weights=level.weights.conj())


class SmoothedTransfer:
    """Rows of more than `longest` entries keep their tentative row of P; with 0, all do."""

    def __init__(
        self,
        backend: Backend,
        level: Level,
        aggregates: Aggregates,
        connections: Array,
        longest: int,
        threshold_if_not_hermitian: float | None,
    ) -> None:
        self._backend, self._aggregates = backend, aggregates
        self._right = self._left = _Smoothing(backend, level, aggregates, connections, longest)
        self._of_matrix = None
        if threshold_if_not_hermitian is not None and longest:
            self._of_matrix = _MirroredLevel(backend, level.A)
            mirrored = self._of_matrix.of(level)
            if len(connections):
                connections = Strength(backend, mirrored, 1, threshold_if_not_hermitian).connections
            self._left = _Smoothing(backend, mirrored, aggregates, connections, longest)
        self._of_left = _Adjoint(backend, self._left.pattern)
        self.R, self.P = self._of_left.sources, self._right.pattern

    def operators(self, level: Level) -> tuple[Csr, Csr, Array]:
        basis, coarse_modes = self._tentative(level.modes)
        if self._of_matrix is None:
            left = P = self._right.smooth(level, basis, _DAMPING_HERMITIAN)
        else:
            P = self._right.smooth(level, basis, _DAMPING_OTHERWISE)
            left = self._left.smooth(self._of_matrix.of(level), basis, _DAMPING_OTHERWISE)
        return self._of_left.of(left), P, coarse_modes

    def _tentative(self, modes: Array) -> tuple[Array, Array]:
        """``modes = T coarse_modes``, where each row of T holds that row of the basis."""
        members, width = self._aggregates.members, modes.shape[1]
        basis, coarse_modes = modes.copy(), self._backend.xp.zeros((self.R.n, width), modes.dtype)
        self._backend.row_kernels(Prolongation, members, modes.dtype).orthonormalize(
            members.indptr, members.indices, width, _INDEPENDENT_FROM, basis, coarse_modes
        )
        return basis, coarse_modes


class _Smoothing:
    """One step of ℓ1-Jacobi on the tentative prolongator, along `connections` or, if empty, all."""

    def __init__(
        self,
        backend: Backend,
        level: Level,
        aggregates: Aggregates,
        connections: Array,
        longest: int,
    ) -> None:
        self._backend, self._filter = backend, (connections, longest, aggregates.of_rows)
        xp, A, width = backend.xp, level.A, level.modes.shape[1]
        reached = xp.empty_like(A.indices)
        kernels = backend.row_kernels(Prolongation, A, A.dtype)
        kernels.reach(A.indptr, A.indices, *self._filter, reached)
        # A row for each aggregate with its coarse unknowns, and an empty one for none.
        size = aggregates.count * width
        starts = xp.minimum(xp.arange(0, size + 2 * width, width, dtype=np.int32), size)
        unknowns = Csr(starts, xp.arange(size, dtype=np.int32), starts[:0], columns=size)
        self.pattern = bounded_pattern(
            backend, replace(A, indices=reached), unknowns, A.nnz * width
        )

    def smooth(self, level: Level, basis: Array, damping: float) -> Csr:
        A, P = (
            level.A,
            self.pattern.with_values(self._backend.xp.empty(self.pattern.nnz, basis.dtype)),
        )
        # A lane takes one entry of P, where in other kernels it takes about four.
        kernels = self._backend.row_kernels(Prolongation, P, A.dtype, entries_a_lane=1.25)
        kernels.smooth(
            *(A.indptr, A.indices, A.values, *self._filter),
            *(basis.shape[1], level.modes, basis, level.weights, damping),
            *(P.indptr, P.indices, P.values),
        )
        return P
