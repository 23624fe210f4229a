"""Incomplete Cholesky factorisation with no fill, by rows or by blocks.

The shift follows T. A. Manteuffel, "An incomplete factorization technique for positive definite
linear systems", Math. Comp. 34 (1980).
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.errors import ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.preconditioners.ilu.elimination import Elimination, row_values
from krylovgpu.preconditioners.ilu.factorization import BlockFactorization, Factorization
from krylovgpu.triangular.triangle import Triangle

_AUTOMATIC_SHIFTS = (0.0, *(1e-3 * 2**k for k in range(21)))
_NOT_DEFINITE = (
    "The matrix is not positive definite; use GMRES with ILU0(), or with ILUT() if there are zeros "
    "on the diagonal."
)
_NEEDS_SHIFT = "If the matrix is positive definite, use shift='auto' or a larger shift."


@dataclass(frozen=True, repr=False, kw_only=True)
class IC0(Factorization):
    """Incomplete Cholesky with no fill, for a Hermitian positive definite matrix.

    ``L Lᴴ = A`` holds on the pattern of `A`.

    Parameters
    ----------
    ordering, precision, method
        As for `ILU0`; cuSPARSE's routine is `csric02`.
    shift : "auto" or float
        Factorise ``A + shift · diag(A)``. ``"auto"`` tries 0, then doubles from 0.001 until every
        pivot is positive, and reports the shift in `notes`.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.IC0(ordering="natural").build([[4, 2], [2, 10]]).L.toarray()
    array([[2., 0.],
           [1., 3.]])
    """

    shift: float | Literal["auto"] = "auto"
    _needs_hermitian: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shift != "auto":
            options.non_negative("shift, unless it is 'auto',", self.shift)

    def _elimination(self) -> type[Elimination]:
        return _Cholesky

    def _tries_formula(self) -> bool:
        return super()._tries_formula() and self.shift in ("auto", 0)


@dataclass(frozen=True, repr=False)
class BlockIC0(BlockFactorization, IC0):
    """Incomplete Cholesky by dense blocks, for a matrix with several unknowns at each node.

    It equals `IC0` on the pattern with its blocks filled out. `block_size` is as for `BlockILU0`,
    and the other options are those of `IC0`.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.elasticity((4, 4, 4))
    >>> kg.CG(A, preconditioner=kg.BlockIC0(block_size=3)).solve(np.ones(192)).converged
    True
    """


class _Cholesky(Elimination):
    settings: IC0

    def _analyse(self, filled: Csr) -> None:
        backend = self.backend
        self._pivot_positions(filled, _NOT_DEFINITE)
        self._half = Triangle.of(backend, filled, lower=True)
        half = self._half.cut(backend, filled.values)
        self._factorizer = backend.factorizer(half, self._plan("ic0"))
        if first := self.pattern.eliminated:
            self.lower = Triangle.of(backend, half, lower=True, first=first)
        else:
            self.lower = self._half.as_own_source(backend)
        self.upper = self.lower.transposed(backend, conjugate=True)

    def factorize(self, filled: Csr) -> tuple[Array, tuple[str, ...]]:
        automatic, definite = self.settings.shift == "auto", True
        shifts = _AUTOMATIC_SHIFTS if automatic else (float(self.settings.shift),)
        for attempt, shift in enumerate(shifts):
            factor = self._half.cut(self.backend, filled.values)
            if shift:
                factor.values[self._pivots_in(factor)] = self._diagonal(filled, shift)
            rows = self._eliminate(factor)
            if rows is None:
                note = f"shifted the diagonal by {shift:g} of itself to keep the pivots positive"
                return factor.values, (note,) if attempt else ()
            if attempt == 0 and first_true(self._diagonal(filled, 0) <= 0) is not None:
                definite = False  # no shift can help
                break
        assert rows is not None
        remedy = _NEEDS_SHIFT if definite and not automatic else _NOT_DEFINITE
        raise self._pivot_error(factor, rows, self._diagonal(filled, shift), remedy)

    def _pivots_in(self, factors: Csr) -> Array:
        return factors.indptr[1:] - 1

    def _diagonal(self, filled: Csr, shift: float) -> Array:
        with np.errstate(over="ignore"):
            return (1 + shift) * take_diagonal(self.backend, filled).real

    def _pivot_error(
        self, factor: Csr, rows: range, diagonal: Array, remedy: str
    ) -> ZeroPivotError:
        # The factorizer may give the block alone, so its pivots are formed again.
        with np.errstate(all="ignore"):
            pivots = {
                row: float(diagonal[row] - (abs(row_values(factor, row)[:-1]) ** 2).sum())
                for row in rows
            }
        row = next((row for row in rows if not pivots[row] > 0), min(rows, key=pivots.__getitem__))
        return self._zero_pivot(row, "negative" if pivots[row] < 0 else "numerical", remedy)
