"""The tentative prolongator and its smoothing; the twin of `prolongation.cu`.

Modes are the columns of an array that is `width` wide. Empty `connections` mean all are strong.
"""

import math

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import abs2, entries, quotient
from krylovgpu.backends.cpu.threads import Rows, serial


@serial
def orthonormalize(
    rows: Rows,
    indptr: Array,
    members: Array,
    width: int,
    least_square: float,
    modes: Array,
    coarse_modes: Array,
) -> None:
    """Gram-Schmidt within each aggregate: Q replaces `modes`, and R goes to `coarse_modes`.

    A mode that keeps less than `least_square` of its squared norm becomes zero.
    """
    for aggregate in range(*rows):
        for c in range(width):
            before = after = 0.0
            for k in entries(indptr, aggregate):
                before += abs2(modes[members[k], c])
            for earlier in range(c):
                share = modes.dtype.type(0)
                for k in entries(indptr, aggregate):
                    share += modes[members[k], earlier].conjugate() * modes[members[k], c]
                for k in entries(indptr, aggregate):
                    modes[members[k], c] -= share * modes[members[k], earlier]
                coarse_modes[aggregate * width + earlier, c] = share
            for k in entries(indptr, aggregate):
                after += abs2(modes[members[k], c])
            norm = math.sqrt(after) if after > least_square * before else 0.0
            for k in entries(indptr, aggregate):
                modes[members[k], c] *= quotient(1.0, norm)
            coarse_modes[aggregate * width + c, c] = norm


@serial
def reach(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    longest: int,
    aggregates: Array,
    out: Array,
) -> None:
    """The aggregate that each entry brings into its row of P; for weak ones, the row's own.

    Rows of more than `longest` entries are not smoothed.
    """
    for i in range(*rows):
        is_smoothed = indptr[i + 1] - indptr[i] <= longest
        for k in entries(indptr, i):
            is_strong = is_smoothed and (len(connections) == 0 or connections[k] != 0)
            out[k] = aggregates[indices[k]] if is_strong else aggregates[i]


@serial
def smooth(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    connections: Array,
    longest: int,
    aggregates: Array,
    width: int,
    modes: Array,
    basis: Array,
    weights: Array,
    damping: float,
    p_indptr: Array,
    p_indices: Array,
    out: Array,
) -> None:
    """P = (I − damping · weights · F) T, where T holds `basis` and F the strong part of A.

    Weak entries are moved to F's diagonal in such a way that F and A agree on the one mode.
    """
    sums = np.zeros(((aggregates.max() + 1) * width), out.dtype)
    for i in range(*rows):
        factor, lumped = -damping * weights[i], out.dtype.type(0)
        if indptr[i + 1] - indptr[i] <= longest:
            for k in entries(indptr, i):
                j = np.uint32(indices[k])
                if len(connections) and connections[k] == 0:
                    lumped += values[k] * modes[j, 0]
                    continue
                for c in range(width):
                    sums[aggregates[j] * width + c] += factor * values[k] * basis[j, c]
        own_share = 1 + factor * quotient(lumped, modes[i, 0])
        for c in range(width):
            sums[aggregates[i] * width + c] += own_share * basis[i, c]
        for p in entries(p_indptr, i):
            out[p], sums[p_indices[p]] = sums[p_indices[p]], 0
