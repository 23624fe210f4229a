"""The rounds of an election across ranks; the twin of `rounds.cu`.

The arrays of keys and of roots go on past a rank's own nodes, with its ghosts.
"""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.strength import MUTUAL, OUT, priority
from krylovgpu.backends.cpu.threads import Rows, inlined, serial

ROOT = 2**32 - 1


@serial
def nominate(rows: Rows, first: int, keys: Array) -> None:
    """Keys by the nodes' global numbers, which start at `first`."""
    for i in range(*rows):
        keys[i] = OUT if keys[i] == OUT else priority(first + i)


@inlined
def _greatest(i: int, indptr: Array, indices: Array, connections: Array, keys: Array) -> int:
    greatest = keys[i]
    for k in entries(indptr, i):
        greatest = max(
            greatest, np.uint32(keys[np.uint32(indices[k])] * (connections[k] >= MUTUAL))
        )
    return greatest


@serial
def look_around(
    rows: Rows, indptr: Array, indices: Array, connections: Array, keys: Array, nearby: Array
) -> None:
    """The greatest key in each neighbourhood. Once that is `OUT` or `ROOT`, it stays."""
    for i in range(*rows):
        if OUT < nearby[i] < ROOT:
            nearby[i] = _greatest(i, indptr, indices, connections, keys)


@serial
def decide(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    nearby: Array,
    keys: Array,
    undecided: Array,
) -> None:
    """`undecided[0]` becomes 1 if a node needs another round."""
    for i in range(*rows):
        if OUT < keys[i] < ROOT:
            greatest = _greatest(i, indptr, indices, connections, nearby)
            if greatest in (keys[i], np.uint32(ROOT)):
                keys[i] = OUT if greatest == ROOT else ROOT
            elif not undecided[0]:
                undecided[0] = 1


@serial
def join(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    least_connection: int,
    own: int,
    below: int,
    roots: Array,
    out: Array,
) -> None:
    """A free node takes the root of its best connection, and of equals the globally first.

    After the `own` columns come the ghosts, of which the first `below` have lower global numbers.
    """
    for i in range(*rows):
        out[i], best = roots[i], 2 * least_connection - 1
        if roots[i] < 0:
            for k in entries(indptr, i):
                j = int(np.int64(indices[k]))
                merit = 2 * int(np.int64(connections[k])) + (own <= j < own + below)
                if merit > best and roots[j] >= 0:
                    out[i], best = roots[j], merit
