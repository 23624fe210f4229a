"""Problems with one unknown at each point, and coefficients of one size."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, eye_array

from krylovgpu.errors import InputError
from krylovgpu.gallery.arguments import check_entries, checked_grid, generator, positive
from krylovgpu.gallery.assembly import canonical, grid_connections, random_laplacian, stencil
from krylovgpu.inputs import options


def poisson(shape: int | Sequence[int]) -> csr_array:
    """Build the negative Laplacian on a grid, with Dirichlet boundaries.

    Parameters
    ----------
    shape : int or sequence of int
        The number of interior points along each axis, in any number of dimensions d.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric positive definite: 2d on the diagonal, and -1 for each neighbour.

    Examples
    --------
    >>> poisson(3).toarray()
    array([[ 2., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  2.]])
    """
    grid = checked_grid(shape)
    ones = [1.0] * len(grid)
    return canonical(stencil(grid, 2.0 * len(grid), behind=ones, ahead=ones))


def helmholtz(
    shape: int | Sequence[int], points_per_wavelength: float = 10.0, *, damping: float = 0.5
) -> csr_array:
    """Build the damped Helmholtz operator ``poisson(shape) - k² (1 - i damping) I``.

    Parameters
    ----------
    shape : int or sequence of int
        The number of interior points along each axis.
    points_per_wavelength : float
        Above zero; the wavenumber k is 2π over this.
    damping : float
        Zero or more. The less damping, the harder the system; with none it may be singular.

    Returns
    -------
    scipy.sparse.csr_array
        In complex128; symmetric but, with damping, not Hermitian.

    Examples
    --------
    >>> complex(helmholtz((8, 8))[0, 0].round(3))
    (3.605+0.197j)
    """
    wavelength = positive("points_per_wavelength", points_per_wavelength)
    shift = (2 * math.pi / wavelength) ** 2 * complex(1, -options.non_negative("damping", damping))
    laplacian = poisson(shape)
    return canonical(laplacian - shift * eye_array(laplacian.shape[0]))


def diffusion(shape: int | Sequence[int], *, full: bool = False, seed: int = 0) -> csr_array:
    """Build diffusion with random coefficients on a grid, with Dirichlet boundaries.

    Each connection between neighbours has a weight drawn uniformly from [0.5, 1.5], and each
    connection to the boundary has weight 1.

    Parameters
    ----------
    shape : int or sequence of int
        The number of interior points along each axis.
    full : bool
        Connect diagonal neighbours too: 9 points for 5 in two dimensions, 27 for 7 in three.
    seed : int
        Fixes the weights.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric positive definite.

    Examples
    --------
    >>> A = diffusion((10, 10, 10))
    >>> A.shape, A.nnz
    ((1000, 1000), 6400)
    """
    full = options.flag("full", full)
    grid, random = checked_grid(shape, full), generator(seed)
    return random_laplacian(*grid_connections(grid, full), random)


def cloud(n: int, k: int = 12, *, seed: int = 0) -> csr_array:
    """Build diffusion on an unstructured graph: random points in the unit cube.

    Each point is connected to its `k` nearest neighbours, with weights drawn uniformly from
    [0.5, 1.5]. Points within ``n ** (-1 / 3)`` of a face are tied to the boundary with weight
    `k`. The points are numbered in reverse Cuthill-McKee order.

    Parameters
    ----------
    n : int
        The number of points.
    k : int
        The number of neighbours, below `n`.
    seed : int
        Fixes the points and the weights.

    Returns
    -------
    scipy.sparse.csr_array
        Symmetric, and positive definite unless `k` is so small that some cluster of points has
        no path to the boundary.

    Examples
    --------
    >>> cloud(500).shape
    (500, 500)
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.spatial import KDTree

    n, k = options.count("n", n, least=2), options.count("k", k, least=1)
    if k >= n:
        raise InputError(f"k must be below n: {n} points cannot have {k} neighbours each")
    check_entries(n * (2 * k + 1))
    random = generator(seed)
    points = random.random((n, 3))
    # The nearest point to each is itself.
    nearest = KDTree(points, leafsize=16).query(points, k + 1, workers=-1)[1][:, 1:]
    tails, heads = np.arange(n, dtype=np.int32).repeat(k), nearest.astype(np.int32).ravel()
    near_face = np.minimum(points, 1 - points).min(axis=1) < n ** (-1 / 3)
    matrix = random_laplacian(tails, heads, k * near_face, random)
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return canonical(matrix[order][:, order])


def convection(m: int, peclet: float = 1.0, *, seed: int = 0) -> csr_array:
    """Build convection and diffusion on a cube, with first-order upwind differences.

    Parameters
    ----------
    m : int
        The number of interior points along each of the three axes.
    peclet : float
        Zero or more; the velocity is ``peclet * (1, 0.5, 0.25)``.
    seed : int
        Fixes the weights of the diffusion, which is ``diffusion((m, m, m), seed=seed)``.

    Returns
    -------
    scipy.sparse.csr_array
        Nonsymmetric and diagonally dominant, with 7 points a row.

    Examples
    --------
    >>> A = convection(4, peclet=2.0)
    >>> round(float(A[0, 1] - A[1, 0]), 12)
    0.5
    """
    grid = checked_grid((options.count("m", m, least=1),) * 3)
    peclet, velocity = options.non_negative("peclet", peclet), (1.0, 0.5, 0.25)
    flow = stencil(grid, sum(velocity), behind=velocity, ahead=(0.0, 0.0, 0.0))
    return canonical(diffusion(grid, seed=seed) + peclet * flow)
