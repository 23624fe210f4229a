"""A level's diagonal, its smoother's weights and its strong connections; the twin of `strength.cu`.

The strength of a connection is ``−Re conj(bᵢ) aᵢⱼ bⱼ`` for the mode b, with row i turned so that
its diagonal is positive. It is stored as a byte: 0 if it is weak, else its size within its row from
1 to 127, plus `MUTUAL` if it is strong for both nodes.
"""

import math

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import Scalar, entries, quotient
from krylovgpu.backends.cpu.structure import find
from krylovgpu.backends.cpu.threads import Rows, inlined, serial

OUT, MUTUAL = 0, 128


@serial
def invert_diagonal(
    _: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    least: float,
    roots: Array,
    inverses: Array,
    sizes: Array,
    extremes: Array,
) -> None:
    """roots = 1 / √|d|, inverses = 1 / d and any sizes = √|d|; all 0 where |d| is up to `least`.

    `extremes` rise to the largest root, to the largest |d|, and to 1 if a root is 0.
    """
    for i in range(len(roots)):
        at = find(indptr, indices, np.uint32(i), i)
        size = abs(values[at]) if at >= 0 else 0.0
        is_usable = size > least and math.isfinite(1 / size)
        roots[i] = 1 / math.sqrt(size) if is_usable else 0
        inverses[i] = 1 / values[at] if is_usable else 0
        if len(sizes):
            sizes[i] = math.sqrt(size) if is_usable else 0
        extremes[0], extremes[1] = max(extremes[0], roots[i].real), max(extremes[1], size)
        if not is_usable:
            extremes[2] = 1


@serial
def _only_fixes_a_value(row: int, indptr: Array, indices: Array, values: Array) -> bool:
    for k in entries(indptr, row):  # noqa: SIM110, as Numba has no `all`
        if indices[k] != row and values[k] != 0:
            return False
    return True


@inlined
def _turn(inverse: Scalar, mode: Scalar) -> Scalar:
    return quotient(1.0, abs(inverse)) * inverse * mode.conjugate()


@serial
def weigh_rows(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    roots: Array,
    inverses: Array,
    mode: Array,
    least_share: float,
    weights: Array,
    strongest: Array,
) -> None:
    """weightsᵢ = inversesᵢ / Σⱼ rootsᵢ |aᵢⱼ| rootsⱼ, and each node's greatest strength.

    A large term is left out of the sum if row j only fixes a value. It has no part in the spectrum,
    and its size says no more than that the two rows are in different units. A node has no strength
    if the net sum of its strengths is below `least_share` of its diagonal.
    """
    for i in range(*rows):
        total = most = net = own = 0.0
        root, turn = roots[i].real, _turn(inverses[i], mode[i])
        for k in entries(indptr, i):
            j = np.uint32(indices[k])
            size, coupling = abs(values[k]) * roots[j].real, (turn * values[k] * mode[j]).real
            if not (size * root > 2 and _only_fixes_a_value(np.int64(j), indptr, indices, values)):
                total += size
            if j == i:
                own = abs(coupling)
            else:
                most, net = max(most, -coupling), net - coupling
        weights[i] = quotient(1.0, total * root) * inverses[i]
        strongest[i] = most if own > 0 and net >= least_share * own else 0


@inlined
def priority(node: int) -> int:
    """A hash that is one to one, so that no two nodes tie."""
    for _ in range(2):
        node = (node + 1) * 0x2C1B3C6D & 0x7FFFFFFF
        node ^= node >> 15
    return node + 1


@serial
def grade_connections(
    rows: Rows,
    indptr: Array,
    indices: Array,
    values: Array,
    inverses: Array,
    mode: Array,
    strongest: Array,
    threshold: float,
    connections: Array,
    keys: Array,
) -> None:
    """Nodes that have a mutual connection get a key, and stand for election."""
    for i in range(*rows):
        mine, best, turn = strongest[i], 0, _turn(inverses[i], mode[i])
        to_grade = quotient(126.0, mine)
        for k in entries(indptr, i):
            j = np.uint32(indices[k])
            size, theirs = -(turn * values[k] * mode[j]).real, strongest[j]
            # With no branches, since strong and weak entries follow one another at random.
            is_strong = (j != i) & (mine > 0) & (size > 0) & (size >= threshold * mine)
            is_mutual = (theirs > 0) & (size >= threshold * theirs)
            grade = 1 + int(min(126.0, max(0.0, size * to_grade + 0.5)))
            connections[k] = connection = is_strong * (grade + MUTUAL * is_mutual)
            best = max(best, connection)
        keys[i] = priority(i) if best >= MUTUAL else OUT
