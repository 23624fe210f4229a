"""Scaling, and a row order that brings large entries to the diagonal; on the host.

The order maximises the product of the diagonal's magnitudes, and the scaling then makes those
entries the largest: I. S. Duff and J. Koster, "On algorithms for permuting large entries to the
diagonal of a sparse matrix", SIAM J. Matrix Anal. Appl. 22 (2001). Scales are powers of two, which
round nothing, and are worked out as exponents, which cannot overflow.
"""

from typing import Any, NamedTuple

import numpy as np

from krylovgpu import backends
from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, ZeroPivotError

_CENTRING_SWEEPS, _MOST_EQUILIBRATING_SWEEPS, _MOST_DOMINATING_SWEEPS = 6, 20, 100
# Costs are whole numbers of these steps, so that many paths are equally short.
_STEPS_PER_OCTAVE = 16
_SLACK_OCTAVES = 0.25  # by which an entry may exceed its diagonal; it covers the costs' rounding


class Lines(NamedTuple):
    """Rows or columns: line i of the new matrix is line ``order[i]`` of A, times ``scales[i]``."""

    order: Array
    scales: Array

    def then(self, order: Array) -> "Lines":
        return Lines(self.order[order], self.scales[order])


def on_host(backend: Backend, csr: Csr, keeps_zeros: bool = False) -> Any:
    """A copy for SciPy, in double precision."""
    from scipy.sparse import csr_array

    arrays = tuple(map(backend.to_host, (csr.values, csr.indices, csr.indptr)))
    A = csr_array(arrays, (csr.n, csr.n), widened(csr.dtype), copy=True)
    if not keeps_zeros:
        A.eliminate_zeros()
    return A


def scale_and_match(A: Any, dtype: DType, user: str, matching: bool = True) -> tuple[Lines, Lines]:
    """The new rows and columns, with scales that `dtype` can hold. Only rows move."""
    rows, columns = any_full_diagonal(A, user), np.arange(A.shape[0], dtype=np.int32)
    rows = rows if matching else columns
    octaves = A[rows]
    octaves.data = np.log2(abs(octaves.data))
    unit = np.floor(octaves.data.max()) if A.nnz else 0  # so that 2 A gets the factors of A
    octaves.data -= unit
    exponents, widest = _equilibrate(octaves), np.finfo(dtype).maxexp - 2
    if matching and len(rows):
        best = _best_order(octaves)
        rows, exponents[0] = rows[best], exponents[0, best]
        exponents += _dominating_exponents(octaves[best], widest / 4)
    exponents = exponents.round() - np.array([[unit // 2], [unit - unit // 2]])
    row_scales, column_scales = np.exp2(exponents.clip(-widest, widest))
    return Lines(rows, row_scales), Lines(columns, column_scales)


def any_full_diagonal(A: Any, user: str) -> Array:
    """The rows in some order that leaves no zero on the diagonal."""
    n = A.shape[0]
    if A.diagonal().all():
        return np.arange(n, dtype=np.int32)
    columns = _first_choices(A)
    backends.assignment().any_matching(A.indptr, A.indices, columns)
    if (row := first_true(columns < 0)) is not None:
        row += FIRST_ROW.get()
        raise ZeroPivotError(
            f"{user}: A is structurally singular: no order of its {n:,} rows puts more than "
            f"{(columns >= 0).sum():,} nonzero entries on the diagonal, and row {row} is left over "
            "(rows count from 0). Look for an empty row or column, or for equations with too few "
            "unknowns among them.",
            row,
            "structural",
        )
    return np.argsort(columns).astype(np.int32)


def _first_choices(A: Any) -> Array:
    """Each row's largest entry, or −1 if that column is taken. Few then need long detours."""
    n, rows, octaves = A.shape[0], _entry_rows(A), np.log2(abs(A.data))
    for lines in (rows, A.indices) * _CENTRING_SWEEPS:  # so that the units do not decide
        octaves -= np.bincount(lines, octaves)[lines] / np.bincount(lines)[lines]
    largest, columns = np.full(n, -np.inf), np.full(n, -1)
    np.maximum.at(largest, rows, octaves)
    chosen = np.flatnonzero(octaves == largest[rows])
    for lines in (rows, A.indices):
        chosen = chosen[np.unique(lines[chosen], return_index=True)[1]]
    columns[rows[chosen]] = A.indices[chosen]
    return columns


def _entry_rows(A: Any) -> Array:
    return np.repeat(np.arange(A.shape[0], dtype=np.int32), np.diff(A.indptr))


def _equilibrate(octaves: Any) -> Array:
    """Bring each line's largest entry near 1, in place, by Ruiz's sweeps; return the exponents."""
    rows, columns = _entry_rows(octaves), octaves.indices
    exponents = np.zeros((2, octaves.shape[0]))
    for _ in range(_MOST_EQUILIBRATING_SWEEPS):
        largest = np.full_like(exponents, -np.inf)
        np.maximum.at(largest[0], rows, octaves.data)
        np.maximum.at(largest[1], columns, octaves.data)
        exponents -= largest / 2
        octaves.data -= (largest[0, rows] + largest[1, columns]) / 2
        if abs(largest).max(initial=0) < 0.5:
            break
    return exponents


def _best_order(octaves: Any) -> Array:
    """The diagonal must be full."""
    rows = _entry_rows(octaves)
    costs = np.round(-_STEPS_PER_OCTAVE * octaves.data)
    costs[rows == octaves.indices] -= 1  # ties leave rows where they are
    costs -= np.minimum.reduceat(costs, octaves.indptr[:-1])[rows]
    cheapest = octaves.indices[costs == 0]
    # Often no two rows want the same column, and there is nothing to solve.
    if len(cheapest) == octaves.shape[0] and np.bincount(cheapest).max() == 1:
        return np.argsort(cheapest)
    return np.argsort(
        backends.assignment().cheapest_matching(octaves.indptr, octaves.indices, costs)
    )


def _dominating_exponents(octaves: Any, widest: float) -> Array:
    """Those that make the diagonal 1, and no other entry much larger.

    They are the assignment's dual solution, in its least extreme form: shortest distances, found
    by Bellman and Ford's sweeps. Long chains could push them out of range, hence `widest`.
    """
    rows, diagonal = _entry_rows(octaves), octaves.diagonal()
    lengths = diagonal[rows] - octaves.data + _SLACK_OCTAVES
    distances = np.zeros_like(diagonal)
    for _ in range(_MOST_DOMINATING_SWEEPS):
        before = distances.copy()
        np.minimum.at(distances, octaves.indices, before[rows] + lengths)
        if np.array_equal(before, distances.clip(-widest, out=distances)):
            break
    return np.stack([-diagonal - distances, distances])
