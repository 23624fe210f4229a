"""Levels that PyAMG has chosen."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import StoredMatrix, in_type
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.preconditioners.amg.coarsening import Coarsening, Descent, Step
from krylovgpu.preconditioners.amg.galerkin import Galerkin
from krylovgpu.preconditioners.amg.level import Level, squared_entries

_NAME = "the PyAMG hierarchy"


class ImportedLevels:
    """Copies of a `MultilevelSolver`'s finest matrix and transfers; coarse matrices are formed."""

    def __init__(self, ml: Any) -> None:
        levels = getattr(ml, "levels", None)
        if not isinstance(levels, list) or not levels or not hasattr(levels[0], "A"):
            raise InputError(
                "from_pyamg takes a PyAMG MultilevelSolver, such as pyamg.ruge_stuben_solver(A), "
                f"not {type(ml).__name__}"
            )
        self._A = _canonical("A", levels[0].A)
        self._transfers = [(_canonical("R", k.R), _canonical("P", k.P)) for k in levels[:-1]]
        rows = self._A.shape[0]
        for depth, (R, P) in enumerate(self._transfers):
            if P.shape[0] != rows or R.shape != P.shape[::-1]:
                raise InputError(f"R and P on level {depth} of {_NAME} do not fit its {rows} rows")
            rows = P.shape[1]
        self.are_symmetric = all((R != P.conj().T).nnz == 0 for R, P in self._transfers)
        self._smoothers = dict.fromkeys(
            _name_of(getattr(level, side, None))
            for level in levels[:-1]
            for side in ("presmoother", "postsmoother")
        )

    def finest(self, backend: Backend, system: Csr) -> Csr:
        """The hierarchy's own matrix: `system` itself, if the two are equal."""
        if self._A.shape[0] != system.n:
            raise InputError(f"{_NAME} has {self._A.shape[0]} rows, but the system has {system.n}")
        for matrix in (self._A, *(matrix for pair in self._transfers for matrix in pair)):
            refuse_complex(_NAME, matrix.dtype, system.dtype)
        own = in_type(backend, _NAME, StoredMatrix(_NAME, self._A).to_csr(backend), system.dtype)
        positions = backend.locate(system, backend.entry_rows(own.indptr, own.nnz), own.indices)
        counts = (int(backend.xp.count_nonzero(csr.values)) for csr in (own, system))
        is_equal = (
            len(set(counts)) == 1 and (backend.take(system.values, positions) == own.values).all()
        )
        return system if is_equal else own

    def replacements(self, ours: str) -> tuple[str, ...]:
        theirs = " and ".join(name for name in self._smoothers if name != "none") or "none"
        return (
            f"our {ours} smoother replaces PyAMG's ({theirs}) on every level, "
            "and our coarse solve replaces theirs",
        )

    def then(self, further: Coarsening) -> Coarsening:
        """PyAMG's levels and, if the last is too large for a dense solve, `further` ones."""

        def coarsen(level: Level, depth: int) -> tuple[Step, Descent] | None:
            if depth >= len(self._transfers):
                return further(level, depth)
            backend, dtype = level.backend, level.A.dtype
            R, P = (_adopted(backend, matrix, dtype) for matrix in self._transfers[depth])
            if P.nnz == 0:
                return None
            step = Step(_GivenTransfer(backend, R, P), Galerkin(backend))
            return step, step.descend(level)

        return coarsen

    def __repr__(self) -> str:
        return f"<{len(self._transfers) + 1} level{'s' if self._transfers else ''}>"


class _GivenTransfer:
    """A level's one mode is its scaling. That of the next gives P columns of norm 1."""

    def __init__(self, backend: Backend, R: Csr, P: Csr) -> None:
        self._backend, self._R, self._P = backend, R, P
        self._squares = backend.matrix(backend.transpose(squared_entries(P)))

    def operators(self, level: Level) -> tuple[Csr, Csr, Array]:
        backend, fine = self._backend, level.modes[:, 0]
        squares = backend.xp.empty(self._R.n, fine.dtype)
        self._squares.relax(level.scaled_modes[:, 0] ** 2, squares, Relaxation())
        coarse = backend.xp.sqrt(squares + (squares == 0))
        R, P = self._scaled(1 / coarse, self._R, fine), self._scaled(fine, self._P, 1 / coarse)
        return R, P, coarse[:, None]

    def _scaled(self, left: Array, A: Csr, right: Array) -> Csr:
        rows = self._backend.entry_rows(A.indptr, A.nnz)
        return A.with_values(left[rows] * A.values * right[A.indices])


def _canonical(role: str, matrix: Any) -> sp.csr_array:
    copy = sp.csr_array(matrix, copy=True)
    copy.sum_duplicates()
    if not np.isfinite(copy.data).all():
        raise InputError(f"{role} in {_NAME} holds NaN or infinity")
    return copy


def _adopted(backend: Backend, matrix: sp.csr_array, dtype: DType) -> Csr:
    indptr, indices = (
        backend.adopt(a, np.dtype(np.int32)) for a in (matrix.indptr, matrix.indices)
    )
    return Csr(indptr, indices, backend.adopt(matrix.data, dtype), columns=matrix.shape[1])


def _name_of(smoother: Any) -> str:
    function = getattr(smoother, "func", smoother)
    return "none" if function is None else getattr(function, "__name__", type(function).__name__)
