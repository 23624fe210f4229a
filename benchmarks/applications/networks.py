"""Graphs that come from no mesh."""

import numpy as np
import scipy.sparse as sp

from benchmarks.applications.grids import graph_laplacian
from benchmarks.applications.problem import Problem


def social_network(size: int = 100_000, seed: int = 0) -> Problem:
    """The effective resistance between two of `size` members of a clustered power-law graph."""
    import networkx

    first, second = np.array(networkx.powerlaw_cluster_graph(size, 3, 0.5, seed).edges).T
    b = np.zeros(size)
    b[[size // 2, -1]] = 1, -1
    return Problem(graph_laplacian(first, second, np.ones(len(first))), b, singular=True)


def chip_power_grid(size: int = 256, seed: int = 0) -> Problem:
    """The voltage drop in four crossed metal layers, fed by pads and drained by logic."""
    rng, links, layers, n = np.random.default_rng(seed), [], [], 0
    for level, (pitch, siemens) in enumerate([(1, 1.0), (2, 3.0), (4, 10.0), (8, 50.0)]):
        nodes = n + np.arange(size // pitch * (size // max(1, pitch // 2)))
        nodes, n = nodes.reshape(size // pitch, -1), n + len(nodes)  # a row for each wire
        links.append((nodes[:, :-1], nodes[:, 1:], siemens))
        if level:
            links.append((nodes, layers[-1][:, :: pitch // max(1, pitch // 4)].T, 200.0))
        layers.append(nodes)
    first, second = (np.concatenate([link[end].ravel() for link in links]) for end in (0, 1))
    weights = np.concatenate([g * rng.lognormal(0, 0.3, ends.size) for ends, _, g in links])
    pads, b = np.zeros((2, n))
    pads[layers[-1][2::8, 4::16]] = 4.0
    b[: size**2] = 1e-5 * rng.lognormal(0, 1.5, size**2)
    return Problem(sp.csr_array(graph_laplacian(first, second, weights) + sp.diags_array(pads)), b)
