"""Diffusion that is hard for multigrid: anisotropy, jumps, and no boundary to hold it."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from krylovgpu.gallery.arguments import checked_grid, generator, positive
from krylovgpu.gallery.assembly import canonical, grid_connections, laplacian, stencil
from krylovgpu.inputs import options


def anisotropic(shape: int | Sequence[int], ratio: float = 1000.0) -> csr_array:
    """Build diffusion that is stronger along the last axis, with Dirichlet boundaries.

    Parameters
    ----------
    shape : int or sequence of int
        The number of interior points along each axis.
    ratio : float
        Above zero. Connections along the last axis have this weight, and the others weight 1.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric positive definite.

    Examples
    --------
    >>> anisotropic((2, 2), ratio=10)[[0]].toarray()
    array([[ 22., -10.,  -1.,   0.]])
    """
    grid = checked_grid(shape)
    weights = [1.0] * (len(grid) - 1) + [positive("ratio", ratio)]
    return canonical(stencil(grid, 2 * sum(weights), behind=weights, ahead=weights))


def jumps(
    shape: int | Sequence[int], contrast: float = 1e6, *, width: int = 8, seed: int = 0
) -> csr_array:
    """Build diffusion through two materials, by finite volumes, with Dirichlet boundaries.

    The grid is cut into cubes, and about a third of them, drawn at random, conduct better. So
    there are islands that float, and others that touch the boundary. A connection has the harmonic
    mean of the coefficients at its ends.

    Parameters
    ----------
    shape : int or sequence of int
        The number of cells along each axis.
    contrast : float
        Above zero; the coefficient in the chosen cubes. It is 1 in the others.
    width : int
        The number of cells along the edge of a cube.
    seed : int
        Fixes the choice of cubes.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric positive definite.

    Examples
    --------
    >>> diagonal = jumps((40, 40)).diagonal()
    >>> float(diagonal.min()), float(diagonal.max())
    (4.0, 4000000.0)
    """
    grid, contrast = checked_grid(shape), positive("contrast", contrast)
    width = min(options.count("width", width, least=1), max(grid))
    chosen = generator(seed).random([-(-size // width) for size in grid]) < 1 / 3
    cells = np.where(chosen, contrast, 1.0)[np.ix_(*(np.arange(size) // width for size in grid))]
    cells, (tails, heads, to_boundary) = cells.ravel(), grid_connections(grid)
    return laplacian(tails, heads, 2 / (1 / cells[tails] + 1 / cells[heads]), cells * to_boundary)


def neumann(shape: int | Sequence[int]) -> csr_array:
    """Build the negative Laplacian on a grid, with no flux through the boundary.

    Parameters
    ----------
    shape : int or sequence of int
        The number of cells along each axis.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric and singular: constants are its null space, so `b` must sum to zero.

    Examples
    --------
    >>> neumann(3).toarray()
    array([[ 1., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  1.]])
    """
    tails, heads, to_boundary = grid_connections(checked_grid(shape))
    return laplacian(tails, heads, np.ones(tails.size), np.zeros(to_boundary.size))
