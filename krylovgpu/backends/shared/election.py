"""The aggregates that `Backend.aggregate` would form of the whole graph, by rounds across ranks.

In each round, a node becomes a root if no greater key is within two mutual connections of it, and
drops out if a root is. That is the outcome of taking the nodes one at a time, by falling key.
"""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.kernels import Rounds
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared import products

_ROOT, _MUTUAL = 2**32 - 1, 128


def elect(
    backend: Backend,
    graph: Csr,
    connections: Array,
    strongest: Array,
    keys: Array,
    is_symmetric: bool,
) -> Array:
    """The global number of each own node's root, or −1. It uses up `keys`."""
    xp, n, outward = backend.xp, graph.n, graph.with_values(connections)
    inward = outward
    if not is_symmetric:  # a node is claimed by those that have a connection to it
        inward = products.adjoint(backend, outward.astype(np.dtype(np.float32))).astype(
            connections.dtype
        )
    assert outward.halo
    assert inward.halo
    kernels = backend.row_kernels(Rounds, graph, np.dtype(np.float64))
    kernels.nominate(outward.halo.first, keys)
    keys, nearby = inward.halo.extend(backend, keys), xp.ones(outward.width, np.uint32)
    while True:
        undecided = xp.zeros(1, np.int32)
        kernels.look_around(inward.indptr, inward.indices, inward.values, keys, nearby)
        outward.halo.fill(backend, nearby)
        kernels.decide(outward.indptr, outward.indices, connections, nearby, keys, undecided)
        if not outward.halo.ranks.any(undecided[0]):
            break
        inward.halo.fill(backend, keys)

    nodes = outward.halo.first + xp.arange(n)
    roots = xp.where(keys[:n] == _ROOT, nodes, -1)
    for edges, least in [(inward, _MUTUAL), (outward, _MUTUAL), (outward, 1), (outward, 1)]:
        assert edges.halo
        before = edges.halo.extend(backend, roots)
        kernels.join(
            edges.indptr, edges.indices, edges.values, least, n, edges.halo.below, before, roots
        )
    return xp.where((roots < 0) & (strongest > 0), nodes, roots)
