"""Eliminating the first colour; the twin of `reduction.cu`.

The first `count` rows are coupled to none of their own kind, so each begins with its diagonal.
"""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.structure import find
from krylovgpu.backends.cpu.threads import Rows, serial


@serial
def cut_extension(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    count: int,
    inverses: Array,
    starts: Array,
    columns: Array,
    out: Array,
) -> None:
    """From the first rows, ``[D B]``: inverses = D⁻¹, and the three CSR arrays of ``−D⁻¹ B``"""
    starts[0] = 0
    for i in range(*rows):
        inverses[i], starts[i + 1] = 1 / values[indptr[i]], indptr[i + 1] - i - 1
        for k in range(indptr[i] + 1, indptr[i + 1]):
            columns[k - i - 1], out[k - i - 1] = indices[k] - count, -inverses[i] * values[k]


@serial
def invert_pivots(
    rows: Rows, indptr: Array, indices: Array, values: Array, is_cholesky: int, inverses: Array
) -> None:
    """With two colours, inversesᵢ = 1 / (aᵢᵢ − Σ aᵢₖ aₖᵢ / aₖₖ) over k < i

    It is not finite where ILU(0), or IC(0) if `is_cholesky`, may fail.
    """
    for i in range(*rows):
        inverses[i], has_diagonal, is_usable = 0, False, True
        for k in entries(indptr, i):
            column = indices[k]
            if column == i:
                inverses[i] += values[k]
                has_diagonal = True
            elif column < i and values[indptr[column]] == 0:
                is_usable = False
            elif column < i and is_cholesky:
                inverses[i] -= values[k] / values[indptr[column]] * values[k].conjugate()
            elif column < i:
                at = find(indptr, indices, np.uint32(column), i)
                inverses[i] -= values[k] / values[indptr[column]] * (values[at] if at >= 0 else 0)
        if is_cholesky:
            inverses[i] = max(inverses[i].real, 0)
        is_usable &= has_diagonal and 0 < abs(inverses[i]) < np.inf
        inverses[i] = 1 / inverses[i] if is_usable else np.nan
