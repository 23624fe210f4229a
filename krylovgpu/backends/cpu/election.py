"""Aggregates around a distance-2 maximal independent set; the twin of `election.cu`.

A node's neighbourhood is itself and the ends of its mutual connections. By falling key, each node
whose neighbourhood is still free becomes a root and takes it. The others then join the neighbour to
which they have the best connection: first a mutual one, then twice any strong one.
"""

import math

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.common import entries, quotient
from krylovgpu.backends.cpu.strength import MUTUAL, OUT
from krylovgpu.backends.cpu.threads import Rows, by_rows, serial

_ONE = 2.0**32


def aggregate(graph: Csr, connections: Array, strongest: Array, keys: Array) -> tuple[Array, int]:
    edges = (graph.indptr, graph.indices, connections)
    owners, spare = np.full(graph.n, -1, np.int32), np.empty(graph.n, np.int32)
    candidates = np.argsort(~keys)[: np.count_nonzero(keys != OUT)]
    _elect(candidates, *edges, owners)
    for least_connection in (MUTUAL, 1, 1):
        by_rows(graph.n, graph.nnz, _join, *edges, least_connection, owners, spare)
        owners, spare = spare, owners
    nodes = np.arange(graph.n, dtype=np.int32)
    owners = np.where((owners < 0) & (strongest > 0), nodes, owners)  # it needs one, and found none
    numbers = np.cumsum(owners == nodes, dtype=np.int32)
    return np.where(owners < 0, -1, numbers[owners] - 1), int(numbers[-1])


@serial
def _elect(
    candidates: Array, indptr: Array, indices: Array, connections: Array, owners: Array
) -> None:
    for i in candidates:
        if owners[i] >= 0:
            continue
        for k in entries(indptr, i):
            if connections[k] >= MUTUAL and owners[np.uint32(indices[k])] >= 0:
                break
        else:
            owners[i] = i
            for k in entries(indptr, i):
                if connections[k] >= MUTUAL:
                    owners[indices[k]] = i


@serial
def _join(
    rows: Rows,
    indptr: Array,
    indices: Array,
    connections: Array,
    least_connection: int,
    owners: Array,
    out: Array,
) -> None:
    for i in range(*rows):
        out[i], best = owners[i], least_connection - 1
        if owners[i] < 0:
            for k in entries(indptr, i):
                if connections[k] > best and owners[indices[k]] >= 0:
                    out[i], best = owners[indices[k]], int(np.int64(connections[k]))


def normalize(aggregates: Array, count: int, mode: Array, sizes: Array) -> tuple[Array, Array]:
    basis, norms = np.zeros_like(mode), np.zeros((count, 1), mode.dtype)
    weighed = abs(mode[:, 0] if sizes is None else sizes * mode[:, 0])
    work = np.zeros(count + 1), np.zeros(count + 1, np.int64)  # aggregate −1 is the last
    _normalize(aggregates, mode[:, 0], weighed, basis[:, 0], norms[:, 0], *work)
    return basis, norms


@serial
def _normalize(
    aggregates: Array,
    mode: Array,
    sizes: Array,
    basis: Array,
    norms: Array,
    largest: Array,
    squares: Array,
) -> None:
    """Squares are added in fixed point, as in `tentative.cu`."""
    for i, aggregate in enumerate(aggregates):
        largest[aggregate] = max(largest[aggregate], sizes[i])
    for i, aggregate in enumerate(aggregates):
        squares[aggregate] += int(_ONE * quotient(sizes[i], largest[aggregate]) ** 2)
    for aggregate in range(len(norms)):
        norms[aggregate] = largest[aggregate] * math.sqrt(squares[aggregate] / _ONE)
    for i, aggregate in enumerate(aggregates):
        if aggregate >= 0:
            basis[i] = quotient(1.0, norms[aggregate].real) * mode[i]
