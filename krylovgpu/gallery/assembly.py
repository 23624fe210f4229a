"""Matrices from stencils and from weighted connections."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, diags_array

Indices = NDArray[np.integer[Any]]

# The points of an axis that have a neighbour at each offset.
CAN_MOVE = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}


def stencil(
    grid: tuple[int, ...], centre: float, behind: Sequence[float], ahead: Sequence[float]
) -> csr_array:
    """Weigh each point by `centre`, less its two neighbours along each axis by their weights."""
    n = stride = math.prod(grid)
    diagonals = {0: np.full(n, centre)}
    for size, back, forward in zip(grid, behind, ahead, strict=True):
        stride //= size
        has_next = np.resize(np.arange(size).repeat(stride) < size - 1, n - stride)
        for offset, weight in ((-stride, back), (stride, forward)):
            if weight and size > 1:
                diagonals[offset] = -weight * has_next
    return diags_array(list(diagonals.values()), offsets=list(diagonals), format="csr")


def grid_connections(grid: tuple[int, ...], full: bool = False) -> tuple[Indices, Indices, Indices]:
    """The two ends of each inner connection, and each point's connections to the boundary."""
    n, dimensions = math.prod(grid), len(grid)
    # Each connection is made once, by the step that leads to the later point.
    steps = [
        step
        for step in itertools.product((-1, 0, 1), repeat=dimensions)
        if step > (0,) * dimensions and (full or step.count(0) == dimensions - 1)
    ]
    points = np.arange(n, dtype=np.int32).reshape(grid)
    tails = np.concatenate([points[tuple(CAN_MOVE[s] for s in step)].ravel() for step in steps])
    heads = np.concatenate([points[tuple(CAN_MOVE[-s] for s in step)].ravel() for step in steps])
    inner_connections = np.bincount(tails, minlength=n) + np.bincount(heads, minlength=n)
    return tails, heads, 2 * len(steps) - inner_connections


def laplacian(
    tails: Indices, heads: Indices, weights: NDArray[Any], boundary: NDArray[Any]
) -> csr_array:
    """Form the Laplacian of weighted connections, with `boundary` added to its diagonal."""
    connections = coo_array((weights, (tails, heads)), (boundary.size, boundary.size)).tocsr()
    connections = connections + connections.T
    return canonical(diags_array(connections.sum(axis=1) + boundary) - connections)


def random_laplacian(
    tails: Indices, heads: Indices, boundary: NDArray[Any], random: np.random.Generator
) -> csr_array:
    return laplacian(tails, heads, random.uniform(0.5, 1.5, tails.size), boundary)


def canonical(matrix: Any) -> csr_array:
    matrix = matrix.tocsr()
    matrix.sort_indices()
    indices, indptr = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
    return csr_array((matrix.data, indices, indptr), shape=matrix.shape)
