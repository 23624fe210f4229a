"""Strength of connection, and aggregates; the twin of `aggregation.cu`.

The strength of a connection is the negative real part of its coupling. It is stored as a byte: 0
if it is weak, else its size within its row from 1 to 127, plus `MUTUAL` if it is strong for both
nodes. A key is a node's priority until the node becomes a `ROOT`, or is `OUT` of the election.
"""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.common import entries
from krylovgpu.backends.cpu.threads import Rows, inlined, serial

ROOT, OUT, MUTUAL = 0xFFFFFFFF, 0, 128


@serial
def find_strongest(
    rows: Rows,
    indptr: Array,
    indices: Array,
    couplings: Array,
    least_share: float,
    strongest: Array,
) -> None:
    """Each node's greatest strength; 0 if their net sum is below `least_share` of its diagonal."""
    for i in range(*rows):
        most = total = own = 0.0
        for k in entries(indptr, i):
            if indices[k] == i:
                own = abs(couplings[k].real)
            else:
                most, total = max(most, -couplings[k].real), total - couplings[k].real
        strongest[i] = most if own > 0 and total >= least_share * own else 0


@inlined
def _priority(node: int) -> int:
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
    couplings: Array,
    strongest: Array,
    threshold: float,
    connections: Array,
    keys: Array,
) -> None:
    """Nodes that have a mutual connection stand for election."""
    for i in range(*rows):
        mine, best = strongest[i], 0
        to_grade = 126 / mine
        for k in entries(indptr, i):
            size, theirs, connection = -couplings[k].real, strongest[indices[k]], 0
            if indices[k] != i and mine > 0 and size > 0 and size >= threshold * mine:
                connection = 1 + min(126, int(size * to_grade + 0.5))
                connection += MUTUAL if theirs > 0 and size >= threshold * theirs else 0
            connections[k], best = connection, max(best, connection)
        keys[i] = _priority(i) if best >= MUTUAL else OUT


@inlined
def _greatest_around(i: int, indptr: Array, indices: Array, connections: Array, keys: Array) -> int:
    best = keys[i]
    for k in entries(indptr, i):
        best = max(best, np.uint32(keys[np.uint32(indices[k])] * (connections[k] >= MUTUAL)))
    return best


@serial
def spread_keys(
    rows: Rows, indptr: Array, indices: Array, connections: Array, keys: Array, nearby: Array
) -> None:
    """The greatest key within distance 1. `ROOT` and `OUT` are final."""
    for i in range(*rows):
        if nearby[i] != ROOT and nearby[i] != OUT:
            nearby[i] = _greatest_around(i, indptr, indices, connections, keys)


@serial
def elect_roots(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    nearby: Array,
    this_round: int,
    keys: Array,
    last_open_round: Array,
) -> None:
    """The greatest key within distance 2 becomes a root; nodes that near to a root drop out."""
    for i in range(*rows):
        if keys[i] != ROOT and keys[i] != OUT:
            best = _greatest_around(i, indptr, indices, connections, nearby)
            if best == keys[i]:
                keys[i] = ROOT
            elif best == ROOT:
                keys[i] = OUT
            else:
                last_open_round[0] = this_round


def seed_owners(rows: Rows, keys: Array, owners: Array) -> None:
    """A root owns itself, and other nodes have the owner −1."""
    owners[slice(*rows)] = np.where(keys[slice(*rows)] == ROOT, np.arange(*rows), -1)


@serial
def join_neighbours(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    least_connection: int,
    owners: Array,
    out: Array,
) -> None:
    """A node with no owner takes that of the neighbour to which it has the best connection."""
    for i in range(*rows):
        out[i], best = owners[i], least_connection - 1
        if owners[i] < 0:
            for k in entries(indptr, i):
                if connections[k] > best and owners[indices[k]] >= 0:
                    out[i], best = owners[indices[k]], int(np.int64(connections[k]))


@serial
def mark_roots(rows: Rows, strongest: Array, owners: Array, is_root: Array) -> None:
    """A node that needs an aggregate and has found none becomes one."""
    for i in range(*rows):
        if owners[i] < 0 and strongest[i] > 0:
            owners[i] = i
        is_root[i] = owners[i] == i


def number_rows(
    rows: Rows, owners: Array, roots_before: Array, count: int, block: int, aggregates: Array
) -> None:
    """The aggregate of each of a node's rows; `count` stands for none."""
    mine = owners[slice(*rows)]
    numbers = np.where(mine < 0, count, roots_before[mine])
    aggregates.reshape(-1, block)[slice(*rows)] = numbers[:, None]
