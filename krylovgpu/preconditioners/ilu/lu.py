"""Complete LU factors from SuperLU.

J. Demmel, S. Eisenstat, J. Gilbert, X. S. Li and J. Liu, SIAM J. Matrix Anal. Appl. 20 (1999).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.across_ranks import Redistributed
from krylovgpu.operators.diagonal import Identity
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.ilu import superlu
from krylovgpu.preconditioners.ilu.factors import BuiltFactorization, TrianglePair
from krylovgpu.preconditioners.ilu.pivoted import Pivoted
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.sparse.matching import Lines, any_full_diagonal, on_host

_SINGULAR = "A is singular. If the system has a solution, ILUT() or AMG() may find it."
_SAMPLES = 2000
_SYMMETRIC_FROM = 0.5  # of the entries, which have a mirror
_WEAK_BELOW, _LATE_FROM = 1e-3, 1.3  # a scaled diagonal entry; a row's length over the usual one
# A pivot off the diagonal ruins a symmetric order, and costs a column order nothing.
_SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 1e-5,
    "options": {"SymmetricMode": True},
}
_BY_COLUMNS = {"permc_spec": "COLAMD", "diag_pivot_thresh": 0.1}


@dataclass(frozen=True, repr=False)
class LU(Preconditioner):
    """Complete factors, for small systems, for a small field of a large one, or as a last resort.

    SuperLU factorises on the host, in a fill-reducing order; the factors are applied on either
    device. A solver then needs one or two steps. A `DistributedMatrix` is gathered on its
    first rank.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.LU().build([[0, 2], [4, 0]]) @ [2, 2]
    array([0.5, 1. ])
    """

    _takes_shared = True

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> BuiltFactorization:
        return BuiltFactorization(self, A, device, check)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        if csr.halo is None:
            return _CompleteFactors(backend, csr)

        def set_up(whole: Csr, _: object) -> Operator:
            return _CompleteFactors(backend, whole) if whole.n else Identity(backend, 0, csr.dtype)

        rows = np.arange(0 if csr.halo.ranks.rank else csr.halo.total)
        return Redistributed(backend, csr, rows, set_up, ("LU", _SINGULAR))


class _CompleteFactors(Pivoted):
    """Their pattern follows the values, so an update is a whole new set-up."""

    def __init__(self, backend: Backend, csr: Csr) -> None:
        super().__init__(backend, csr.n, csr.dtype)
        self.stage(csr)()

    def stage(self, csr: Csr) -> Commit:
        # Stored zeros complete the blocks of a node, which the ordering then keeps together.
        A = on_host(self.backend, csr, keeps_zeros=True)
        natural = np.arange(csr.n, dtype=np.int32)
        B, rows, columns = _equilibrated(A, csr.dtype)
        settings = _SYMMETRIC if _suits_symmetric_order(B) else _BY_COLUMNS
        lu = superlu.complete(B, **settings)
        if lu is None:
            any_full_diagonal(on_host(self.backend, csr), "LU")  # raises if the pattern is to blame
            row = superlu.row_of_zero_pivot(
                B, lambda shifted: superlu.complete(shifted, **settings)
            )
            raise zero_pivot("LU", row, "numerical", _SINGULAR)
        factors = _Factors(self.backend, lu, csr.dtype)
        fill = f"fill {lu.nnz / max(A.nnz, 1):.1f}: the factors hold {lu.nnz:,} entries"
        lines = (
            Lines(natural, rows).then(factors.rows),
            Lines(natural, columns).then(factors.columns),
        )
        return self._replacement(factors, *lines, (fill,))


class _Factors(Operator):
    """``U⁻¹ L⁻¹``. Taking them out of SuperLU adds half to its time, so the host leaves them in."""

    def __init__(self, backend: Backend, lu: Any, dtype: DType) -> None:
        super().__init__(backend, lu.shape[0], dtype)
        self._lu, self.rows, self.columns = lu, np.argsort(lu.perm_r), np.argsort(lu.perm_c)
        self._own = None if backend.shares_host_memory else self._pair

    @cached_property
    def _pair(self) -> TrianglePair:
        return superlu.triangles(self.backend, self._lu, self.dtype)

    def bind(self, width: int = 1) -> Apply:
        if self._own:
            return self._own.bind(width)

        def solve(b: Array, x: Array) -> None:
            with np.errstate(over="ignore"):  # the stop rule reports what is not finite
                x[...] = self._lu.solve(b[self._lu.perm_r])[self.columns]

        return solve

    def adjoint(self) -> Operator:
        return self._pair.adjoint()

    def factor(self, lower: bool) -> Csr:
        return self._pair.factor(lower)


def _equilibrated(A: Any, dtype: DType) -> tuple[Any, Array, Array]:
    """By columns, with largest entries near 1; and the scales of its rows and its columns."""

    def scales(lines: Any) -> Array:
        largest, widest = np.ones(len(lines.indptr) - 1), np.finfo(dtype).maxexp - 2
        is_used = np.diff(lines.indptr) > 0
        largest[is_used] = np.maximum.reduceat(abs(lines.data), lines.indptr[:-1][is_used])
        return np.ldexp(1.0, -np.frexp(largest)[1].clip(-widest, widest))

    rows, B = scales(A), A.copy()
    B.data *= np.repeat(rows, np.diff(A.indptr))
    B = B.tocsc()
    columns = scales(B)
    B.data *= np.repeat(columns, np.diff(B.indptr))
    return B, rows, columns


def _suits_symmetric_order(B: Any) -> bool:
    """Whether minimum degree on ``B + Bᵀ`` will find nearly all its pivots on the diagonal.

    A weak diagonal entry fills in time if its row is long, since such rows come late.
    """
    if not B.data.any() or superlu.has_long_lines(B):
        return False
    entries = np.random.default_rng(0).integers(B.nnz, size=_SAMPLES)
    entries = entries[B.data[entries] != 0]
    mirrors = B[np.searchsorted(B.indptr, entries, "right") - 1, B.indices[entries]]
    lengths, is_weak = np.diff(B.indptr), abs(B.diagonal()) < _WEAK_BELOW
    if np.count_nonzero(mirrors) < _SYMMETRIC_FROM * len(entries) or is_weak.mean() > 0.4:
        return False
    is_late = not is_weak.any() or np.median(lengths[is_weak]) >= _LATE_FROM * np.median(
        lengths[~is_weak]
    )
    return bool(is_late or is_weak.mean() < 0.001)
