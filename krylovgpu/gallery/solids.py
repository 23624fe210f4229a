"""Linear elasticity."""

import itertools
import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import bsr_array, csr_array

from krylovgpu.errors import InputError
from krylovgpu.gallery.arguments import checked_grid
from krylovgpu.gallery.assembly import CAN_MOVE, canonical

# Six times the integral over [0, 1] of the product of two linear shape functions, by whether the
# first and the second are differentiated. Sums of whole numbers are exact, so symmetry is too.
_LINE_INTEGRALS = {
    (False, False): ((2, 1), (1, 2)),
    (False, True): ((-3, 3), (-3, 3)),
    (True, False): ((-3, -3), (3, 3)),
    (True, True): ((6, -6), (-6, 6)),
}


def elasticity(shape: Sequence[int], poisson_ratio: float = 0.3) -> csr_array:
    """Build linear elasticity on a block of trilinear unit-cube elements, clamped on one face.

    Young's modulus is 1. The clamped face lies before the first layer of nodes along axis 0, and
    its nodes are eliminated; the other five faces are free.

    Parameters
    ----------
    shape : sequence of three int
        The number of free nodes along each axis: at least (1, 2, 2), which is one element.
    poisson_ratio : float
        Above -1 and below 0.5. The nearer to 0.5, the harder the system.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric positive definite. Unknown ``3 * node + axis`` is the node's displacement along
        that axis. Each pair of nodes that share an element has a full 3×3 block, zeros included.

    Examples
    --------
    >>> A = elasticity((4, 3, 3))
    >>> A.shape, A.nnz
    ((108, 108), 4410)
    """
    grid = _node_counts(shape)
    if not isinstance(poisson_ratio, Real) or not -1 < float(poisson_ratio) < 0.5:
        raise InputError(f"poisson_ratio must be above -1 and below 0.5, not {poisson_ratio!r}")
    ratio = float(poisson_ratio)
    lame, shear = ratio / ((1 + ratio) * (1 - 2 * ratio)), 1 / (2 * (1 + ratio))

    nodes = np.arange(math.prod(grid), dtype=np.int32).reshape(grid)
    within_reach = (3 - (line == 0) - (line == line[-1]) for line in map(np.arange, grid))
    indptr = np.append(0, np.einsum("x,y,z->xyz", *within_reach).cumsum()).astype(np.int32)
    columns, blocks = np.empty(indptr[-1], np.int32), np.empty((indptr[-1], 3, 3))
    next_slot = indptr[:-1].copy()
    # Steps in lexicographic order fill each row from left to right.
    for step in itertools.product((-1, 0, 1), repeat=3):
        rows = nodes[tuple(CAN_MOVE[s] for s in step)].ravel()
        slots = next_slot[rows]
        next_slot[rows] += 1
        columns[slots] = nodes[tuple(CAN_MOVE[-s] for s in step)].ravel()
        products = _gradient_products(grid, step)
        shearing = products.swapaxes(0, 1) + np.eye(3)[..., None] * products.trace()
        blocks[slots] = (lame * products + shear * shearing).transpose(2, 0, 1) / 6**3
    return canonical(bsr_array((blocks, columns, indptr), shape=(3 * nodes.size,) * 2))


def elasticity_nodes(shape: Sequence[int]) -> NDArray[np.float64]:
    """Give the coordinates of the nodes of ``elasticity(shape)``, for `rigid_body_modes`.

    Examples
    --------
    >>> elasticity_nodes((1, 2, 2))[-1]
    array([1., 1., 1.])
    """
    return np.indices(_node_counts(shape)).reshape(3, -1).T + np.array([1.0, 0.0, 0.0])


def _node_counts(shape: Sequence[int]) -> tuple[int, ...]:
    grid = checked_grid(shape, full=True, block_size=3)
    if len(grid) != 3 or min(grid[1:]) < 2:
        raise InputError(f"shape must be three sizes of at least (1, 2, 2), not {shape!r}")
    return grid


def _gradient_products(grid: tuple[int, ...], step: tuple[int, ...]) -> NDArray[np.float64]:
    """Give 6³ ∫ ∂ᵢu ∂ⱼv at [i, j, pair], for the shape functions of nodes `step` apart."""
    products = []
    for i, j in np.ndindex(3, 3):
        # On a grid the integral is a product of one integral along each axis.
        factors = []
        for axis, (size, offset) in enumerate(zip(grid, step, strict=True)):
            (first, ahead), (behind, last) = _LINE_INTEGRALS[axis == i, axis == j]
            line = np.full(size - abs(offset), (behind, first + last, ahead)[offset + 1], float)
            if offset == 0:
                # No element lies beyond a free face.
                line[-1] -= first
                if axis > 0:
                    line[0] -= last
            factors.append(line)
        products.append(np.einsum("x,y,z->xyz", *factors).ravel())
    return np.reshape(products, (3, 3, products[0].size))
