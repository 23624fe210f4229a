"""ILU(0) and IC(0) in place, with the results of `csrilu02` and `csric02`.

Where two rows meet, the shorter is walked and the other searched, so that a few very long rows
do not cost quadratic time.
"""

import math
from itertools import pairwise

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.common import abs2
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.structure import find
from krylovgpu.backends.cpu.threads import Rows, serial
from krylovgpu.backends.protocol import Boost, Factorization

_WORK_A_PIECE = 1e8  # about a tenth of a second, after which Python sees Ctrl-C


class RowFactorizer:
    checks_factors = False

    def __init__(self, kind: Factorization, csr: Csr, boost: Boost | None) -> None:
        tiny, replacement = boost or (-1.0, 0)
        self._kernel = {"ilu0": _incomplete_lu, "ic0": _incomplete_cholesky}[kind]
        self._boost = (tiny, csr.dtype.type(replacement)) if kind == "ilu0" else ()
        self._indptr, self._indices = unsigned_arrays(csr)[:2]
        count = 1 + int(csr.nnz * csr.mean_length / _WORK_A_PIECE)
        self._pieces = list(pairwise(csr.n * k // count for k in range(count + 1)))

    def factorize(self, values: Array, given: Array = None) -> int | None:
        if given is not None:
            values[:] = given
        slots, pivots = np.full((2, len(self._indptr) - 1), -1, np.int32)
        for rows in self._pieces:
            row = self._kernel(
                rows, self._indptr, self._indices, values, slots, pivots, *self._boost
            )
            if row >= 0:
                return row
        return None


@serial
def _incomplete_lu(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    slots: Array,
    pivots: Array,
    tiny: float,
    replacement: complex,
) -> int:
    """`slots` maps a column to its position in the current row; older rows' positions are lower."""
    for row in range(*rows):
        start, end = indptr[row], indptr[row + 1]
        for k in range(start, end):
            slots[indices[k]] = k
        pivots[row] = slots[row]
        for k in range(start, pivots[row]):
            above = indices[k]
            factor = values[k] / values[pivots[above]]
            values[k] = factor
            if indptr[above + 1] - pivots[above] <= 8 * (end - k):
                for source in range(pivots[above] + 1, indptr[above + 1]):
                    if slots[indices[source]] >= start:
                        values[slots[indices[source]]] -= factor * values[source]
            else:
                for target in range(k + 1, end):
                    source = find(indptr, indices, above, indices[target])
                    if source >= 0:
                        values[target] -= factor * values[source]
        if abs(values[pivots[row]]) <= tiny:
            values[pivots[row]] = replacement
        if values[pivots[row]] == 0:
            return row
    return -1


@serial
def _incomplete_cholesky(
    rows: Rows, indptr: Array, indices: Array, values: Array, slots: Array, _: Array
) -> int:
    for row in range(*rows):
        start, diagonal = indptr[row], indptr[row + 1] - 1
        pivot = np.float64(values[diagonal].real)
        for k in range(start, diagonal):
            above = indices[k]
            above_diagonal = indptr[above + 1] - 1
            total = values[k]
            if above_diagonal - indptr[above] <= 8 * (k - start):
                for source in range(indptr[above], above_diagonal):
                    if slots[indices[source]] >= start:
                        total -= values[slots[indices[source]]] * values[source].conjugate()
            else:
                for mine in range(start, k):
                    source = find(indptr, indices, above, indices[mine])
                    if source >= 0:
                        total -= values[mine] * values[source].conjugate()
            values[k] = total / values[above_diagonal].real
            slots[above] = k
            pivot -= abs2(values[k])
        if not pivot > 0:
            return row
        values[diagonal] = math.sqrt(pivot)
    return -1
