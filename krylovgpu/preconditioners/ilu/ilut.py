"""Incomplete LU factorisation by thresholds: SuperLU's factors, in our triangular solvers.

X. S. Li and M. Shao, "A supernodal approach to incomplete LU factorization with partial pivoting",
ACM Trans. Math. Software 37 (2011).
"""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError, ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import require_diagonal, zero_pivot
from krylovgpu.inputs.vectors import first_non_finite
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.ilu import superlu
from krylovgpu.preconditioners.ilu.factors import BuiltFactorization
from krylovgpu.preconditioners.ilu.pivoted import Pivoted, matching_notes
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.sparse.matching import on_host, scale_and_match

_PIVOT_THRESHOLD = 0.1  # the diagonal is the pivot if it is this share of its column's largest
_MAY_BE_SINGULAR = "A may be singular; if not, lower drop_tol or raise fill_factor."
_NEEDS_MATCHING = "Pass matching=True to bring large entries to the diagonal."


@dataclass(frozen=True, repr=False)
class ILUT(Preconditioner):
    """Incomplete LU with fill, for matrices on which nothing cheaper works.

    SuperLU factorises on the host, in a fill-reducing order; the factors are applied on either
    device. They are not Hermitian, so use GMRES or BiCGStab.

    Parameters
    ----------
    drop_tol : float
        From 0 to 1. Entries of the scaled factors below about this size are dropped.
    fill_factor : float
        At least 1. The factors hold about this many times the entries of `A` at most.
    matching : bool
        Bring large entries to the diagonal first, and pivot where that is not enough. Without it,
        rows and columns move together.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.ILUT().build([[0, 2], [4, 0]]) @ [2, 2]
    array([0.5, 1. ])
    """

    drop_tol: float = 1e-4
    fill_factor: float = 10
    _: KW_ONLY
    matching: bool = True

    def __post_init__(self) -> None:
        options.flag("matching", self.matching)
        if options.non_negative("drop_tol", self.drop_tol) > 1:
            raise InputError(f"drop_tol must be from 0 to 1, not {self.drop_tol!r}")
        if options.non_negative("fill_factor", self.fill_factor) < 1:
            raise InputError(f"fill_factor must be 1 or more, not {self.fill_factor!r}")

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> BuiltFactorization:
        return BuiltFactorization(self, A, device, check)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        return _ThresholdFactors(self, backend, csr)


class _ThresholdFactors(Pivoted):
    """Their pattern follows the values, so an update is a whole new set-up."""

    def __init__(self, settings: ILUT, backend: Backend, csr: Csr) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        self.settings = settings
        if not settings.matching:
            require_diagonal(backend, csr, "ILUT", _NEEDS_MATCHING)
        self.stage(csr)()

    def stage(self, csr: Csr) -> Commit:
        backend, A = self.backend, on_host(self.backend, csr)
        rows, columns = scale_and_match(A, csr.dtype, "ILUT", self.settings.matching)
        notes = matching_notes(rows)
        matched = A[rows.order]
        matched.data *= np.repeat(rows.scales, np.diff(matched.indptr))
        matched.data *= columns.scales[matched.indices]
        both, row_order, column_order = self._factorize(matched.tocsc(), rows.order)
        rows, columns = rows.then(row_order), columns.then(column_order)

        with np.errstate(all="ignore"):
            indptr, indices = (
                backend.adopt(a.astype(np.int32)) for a in (both.indptr, both.indices)
            )
            factors = Csr(indptr, indices, backend.adopt(both.data, csr.dtype))
            row = first_true(~np.isfinite(1 / both.diagonal().astype(csr.dtype)))
        if row is None and (position := first_non_finite(backend, factors.values)) is not None:
            row = factors.row_of(position)
        if row is not None:
            raise self._zero_pivot(rows.order[row])
        pair = superlu.pair_of(backend, factors)
        fill = f"fill {both.nnz / max(A.nnz, 1):.1f}: the factors hold {both.nnz:,} entries"
        return self._replacement(pair, rows, columns, (*notes, fill))

    def _factorize(self, B: Any, callers_rows: Array) -> tuple[Any, Array, Array]:
        """``L − I + U`` by rows, and the orders of the rows and the columns of `B` in it."""
        from scipy.sparse import tril

        if B.shape[0] == 0:
            return B.tocsr(), callers_rows, callers_rows
        pivots = self.settings.matching
        # Dropping can take away every candidate for a pivot, but never the diagonal.
        lu = (pivots and self._superlu(B, _PIVOT_THRESHOLD)) or self._superlu(B, 0.0)
        if lu is None:
            row = superlu.row_of_zero_pivot(B, partial(self._superlu, pivot_threshold=0.0))
            raise self._zero_pivot(callers_rows[row])
        rows, columns = np.argsort(lu.perm_r), np.argsort(lu.perm_c)
        if not pivots and (step := first_true(rows != columns)) is not None:
            raise self._zero_pivot(callers_rows[columns[step]])
        both = (tril(lu.L, -1, "csc") + lu.U).tocsr()
        both.sum_duplicates()
        return both, rows, columns

    def _superlu(self, B: Any, pivot_threshold: float) -> Any:
        return superlu.incomplete(
            B,
            drop_tol=self.settings.drop_tol,
            # SuperLU reserves all of it at the start, and counts in 32 bits.
            fill_factor=max(
                1, min(self.settings.fill_factor, 4 * B.shape[0], MAX_ENTRIES / 2 / B.nnz)
            ),
            permc_spec="COLAMD" if superlu.has_long_lines(B) else "MMD_AT_PLUS_A",
            diag_pivot_thresh=pivot_threshold,
            options={"SymmetricMode": True},
        )

    def _zero_pivot(self, row: int) -> ZeroPivotError:
        remedy = _MAY_BE_SINGULAR if self.settings.matching else _NEEDS_MATCHING
        return zero_pivot("ILUT", int(row), "numerical", remedy)
