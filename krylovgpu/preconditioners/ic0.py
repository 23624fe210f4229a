"""Incomplete Cholesky factorisation with no fill.

The shift follows T. A. Manteuffel, "An incomplete factorization technique for positive definite
linear systems", Math. Comp. 34 (1980).
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from krylovgpu.backends.protocol import Array, Backend, Csr
from krylovgpu.errors import ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import require_diagonal, zero_pivot
from krylovgpu.inputs.vectors import first_true
from krylovgpu.preconditioners.factorization import Factorization, Factors, first_failed_row
from krylovgpu.triangular.triangle import Triangle

_AUTOMATIC_SHIFTS = (0.0, *(1e-3 * 2**k for k in range(21)))
_NOT_DEFINITE = "The matrix is not positive definite; use ILU0 with GMRES."
_NEEDS_SHIFT = "If the matrix is positive definite, use shift='auto' or a larger shift."


@dataclass(frozen=True, repr=False, kw_only=True)
class IC0(Factorization):
    """``L Lᴴ = A`` on the pattern of a Hermitian positive definite `A`; on CUDA, by `csric02`.

    Parameters
    ----------
    ordering : {"auto", "natural"}
        ``"natural"`` gives the textbook factors on every device.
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

    def _set_up(self, backend: Backend, csr: Csr) -> Factors:
        return _CholeskyFactors(self, backend, csr)


class _CholeskyFactors(Factors):
    def __init__(self, settings: IC0, backend: Backend, csr: Csr) -> None:
        require_diagonal(backend, csr, "IC0", _NOT_DEFINITE)
        self._shift = settings.shift
        self._half = Triangle.of(backend, csr, lower=True)
        self._factorizer = backend.factorizer("ic0", self._half.cut(csr.values))
        every_place = backend.xp.arange(self._half.sources.nnz, dtype=np.int32)
        lower = replace(self._half, sources=self._half.sources.with_values(every_place))
        super().__init__(settings, backend, csr, lower, lower.transposed(backend, conjugate=True))

    def _factorize(self, csr: Csr) -> tuple[Array, tuple[str, ...]]:
        half = self._half.cut(csr.values)
        pivots = half.indptr[1:] - 1
        diagonal = half.values[pivots].real
        # No shift mends a diagonal that is not positive.
        definite = first_true(diagonal <= 0) is None
        automatic = _AUTOMATIC_SHIFTS if definite else (0.0,)
        for shift in automatic if self._shift == "auto" else (float(self._shift),):
            factor = half.with_values(half.values.copy())
            with np.errstate(over="ignore"):
                factor.values[pivots] = shifted = (1 + shift) * diagonal
            reported = self._factorizer.factorize(factor.values)
            row = first_failed_row(self._backend, factor, pivots, reported)
            if row is None:
                note = f"IC0 met a pivot that was not positive; shifted the diagonal by {shift:g}"
                remedied = shift > 0 and self._shift == "auto"
                return factor.values, (f"{note} times itself",) if remedied else ()
        assert row is not None
        curable = definite and self._shift != "auto"
        raise self._pivot_error(factor, row, shifted, _NEEDS_SHIFT if curable else _NOT_DEFINITE)

    def _pivot_error(self, factor: Csr, row: int, diagonal: Array, remedy: str) -> ZeroPivotError:
        # cuSPARSE gives the row alone, so the pivot is formed again for its sign.
        entries = factor.values[int(factor.indptr[row]) : int(factor.indptr[row + 1]) - 1]
        with np.errstate(all="ignore"):
            pivot = float(diagonal[row] - (abs(entries) ** 2).sum())
        return zero_pivot("IC0", row, "negative" if pivot < 0 else "numerical", remedy)
