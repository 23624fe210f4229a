"""The tentative prolongator and its smoothing; the twin of `prolongation.cu`.

Modes are the columns of an array that is `width` wide. An empty array stands for an absent one.
Rows of more than `longest` entries are not smoothed.
"""

import math

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import Scalar, entries, quotient
from krylovgpu.backends.cpu.threads import Rows, inlined, serial


@inlined
def _projection(members: Array, span: range, basis: Array, onto: int, c: int) -> Scalar:
    total = basis.dtype.type(0)
    for k in span:
        total += basis[members[k], onto].conjugate() * basis[members[k], c]
    return total


@serial
def orthonormalize(
    rows: Rows,
    indptr: Array,
    members: Array,
    width: int,
    least_square: float,
    modes: Array,
    basis: Array,
    coarse_modes: Array,
) -> None:
    """Gram-Schmidt within each aggregate: modes = basis · coarse_modes.

    A mode that keeps less than `least_square` of its squared norm becomes zero.
    """
    for aggregate in range(*rows):
        span, corner = entries(indptr, aggregate), aggregate * width
        for c in range(width):
            for k in span:
                basis[members[k], c] = modes[members[k], c]
            before = _projection(members, span, basis, c, c).real
            for earlier in range(c):
                share = _projection(members, span, basis, earlier, c)
                for k in span:
                    basis[members[k], c] -= share * basis[members[k], earlier]
                coarse_modes[corner + earlier, c], coarse_modes[corner + c, earlier] = share, 0
            after = _projection(members, span, basis, c, c).real if c else before
            norm = math.sqrt(after) if after > least_square * before else 0.0
            for k in span:
                basis[members[k], c] *= quotient(1.0, norm)
            coarse_modes[corner + c, c] = norm


@inlined
def _sort(items: Array, first: int, end: int) -> None:
    for k in range(first + 1, end):
        item, position = items[k], k
        while position > first and items[position - 1] > item:
            items[position] = items[position - 1]
            position -= 1
        items[position] = item


@inlined
def _reach(
    i: int,
    indptr: Array,
    indices: Array,
    connections: Array,
    longest: int,
    aggregates: Array,
    seen_by: Array,
    found: Array,
) -> int:
    """Lists the aggregates of a row and of its strong neighbours. `seen_by` is one place ahead."""
    found[0], count = aggregates[i], int(aggregates[i] >= 0)
    seen_by[0] = seen_by[aggregates[i] + 1] = i
    if indptr[i + 1] - indptr[i] <= longest:
        for k in entries(indptr, i):
            is_strong = len(connections) == 0 or connections[k] != 0
            slot = np.uint32((aggregates[np.uint32(indices[k])] + 1) * is_strong)
            found[np.uint32(count)] = np.int32(slot) - 1
            count += seen_by[slot] != i
            seen_by[slot] = i
    return count


@serial
def _marks(aggregates: Array) -> tuple[Array, Array]:
    """Two lists of −1, each with a place for every aggregate and for none."""
    last = -1
    for aggregate in aggregates:  # NumPy's `max` and `full` take a second to compile
        last = max(last, aggregate)
    seen_by, found = np.empty(last + 2, np.int32), np.empty(last + 2, np.int32)
    for k in range(last + 2):
        seen_by[k] = found[k] = -1
    return seen_by, found


@serial
def list_reached(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    longest: int,
    aggregates: Array,
    p_indptr: Array,
    out: Array,
) -> None:
    """The columns of each row of P or, with no `p_indptr`, their number."""
    seen_by, found = _marks(aggregates)
    for i in range(*rows):
        count = _reach(i, indptr, indices, connections, longest, aggregates, seen_by, found)
        if len(p_indptr):
            _sort(found, 0, count)
            for k in range(count):
                out[p_indptr[i] + k] = found[k]
        else:
            out[i] = count


@serial
def smooth(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    connections: Array,
    longest: int,
    aggregates: Array,
    mode: Array,
    basis: Array,
    weights: Array,
    damping: float,
    p_indptr: Array,
    p_indices: Array,
    out: Array,
) -> None:
    """P = (I − damping · weights · F) T, where T holds `basis` and F the strong part of A.

    Weak entries are moved to F's diagonal in such a way that F and A agree on the mode.
    """
    seen_by, found = _marks(aggregates)
    sums = np.zeros(len(found), out.dtype)  # also one place ahead
    for i in range(*rows):
        count = _reach(i, indptr, indices, connections, longest, aggregates, seen_by, found)
        _sort(found, 0, count)
        factor, home, lumped = -damping * weights[i], aggregates[i] + 1, out.dtype.type(0)
        if indptr[i + 1] - indptr[i] <= longest:
            for k in entries(indptr, i):
                j, is_strong = np.uint32(indices[k]), connections[k] != 0
                sums[np.uint32((aggregates[j] + 1) * is_strong)] += factor * values[k] * basis[j]
                lumped += values[k] * mode[j] * (not is_strong)
        sums[home] += (1 + factor * quotient(lumped, mode[i])) * basis[i]
        for k in range(count):
            at, slot = p_indptr[i] + k, found[k] + 1
            p_indices[at], out[at], sums[slot] = found[k], sums[slot], 0


@serial
def smooth_blocks(
    rows: Rows,
    p_indptr: Array,
    p_indices: Array,
    products: Array,
    indptr: Array,
    longest: int,
    aggregates: Array,
    size: int,
    width: int,
    basis: Array,
    weights: Array,
    damping: float,
    out: Array,
) -> None:
    """P = T − damping · weights · products, where T holds `basis` and the products are A T."""
    for i in range(*rows):
        terms = size if indptr[i + 1] - indptr[i] <= longest else 0
        for k in entries(p_indptr, i):
            for r in range(size):
                for c in range(width):
                    total = out.dtype.type(0)
                    for m in range(terms):
                        total += weights[m, i * size + r] * products[k, m, c]
                    own = basis[i * size + r, c] if p_indices[k] == aggregates[i] else 0
                    out[k, r, c] = own - damping * total
