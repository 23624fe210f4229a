"""Model problems of any size, for examples, tests and benchmarks.

Every function returns a SciPy CSR array with sorted 32-bit indices. Grid points are numbered in C
order, and the spacing of the grid is 1.
"""

import itertools
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import bsr_array, coo_array, csr_array, diags_array, eye_array

from krylovgpu.backends.protocol import MAX_ENTRIES
from krylovgpu.errors import InputError
from krylovgpu.inputs import options

__all__ = ["cloud", "convection", "diffusion", "elasticity", "helmholtz", "poisson"]


# The points of an axis that have a neighbour at each offset.
_CAN_MOVE = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}

# Six times the integral over [0, 1] of the product of two linear shape functions, by whether the
# first and the second are differentiated. Sums of whole numbers are exact, so symmetry is too.
_LINE_INTEGRALS = {
    (False, False): ((2, 1), (1, 2)),
    (False, True): ((-3, 3), (-3, 3)),
    (True, False): ((-3, -3), (3, 3)),
    (True, True): ((6, -6), (-6, 6)),
}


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
    grid = _grid(shape)
    ones = [1.0] * len(grid)
    return _canonical(_stencil(grid, 2.0 * len(grid), behind=ones, ahead=ones))


def helmholtz(
    shape: int | Sequence[int], points_per_wavelength: float = 10.0, damping: float = 0.5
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
    wavelength = _real("points_per_wavelength", points_per_wavelength)
    if wavelength == 0:
        raise InputError("points_per_wavelength must be above zero")
    shift = (2 * math.pi / wavelength) ** 2 * complex(1, -_real("damping", damping))
    laplacian = poisson(shape)
    return _canonical(laplacian - shift * eye_array(laplacian.shape[0]))


def diffusion(shape: int | Sequence[int], full: bool = False, seed: int = 0) -> csr_array:
    """Build diffusion with random coefficients on a grid, with Dirichlet boundaries.

    Each link between neighbours has a weight drawn uniformly from [0.5, 1.5], and each link to
    the boundary has weight 1.

    Parameters
    ----------
    shape : int or sequence of int
        The number of interior points along each axis.
    full : bool
        Link diagonal neighbours too: 9 points for 5 in two dimensions, 27 for 7 in three.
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
    grid, random = _grid(shape, full), _generator(seed)
    n, dimensions = math.prod(grid), len(grid)
    # Each link is made once, by the step that leads to the later point.
    steps = [
        step
        for step in itertools.product((-1, 0, 1), repeat=dimensions)
        if step > (0,) * dimensions and (full or step.count(0) == dimensions - 1)
    ]
    points = np.arange(n, dtype=np.int32).reshape(grid)
    tails = np.concatenate([points[tuple(_CAN_MOVE[s] for s in step)].ravel() for step in steps])
    heads = np.concatenate([points[tuple(_CAN_MOVE[-s] for s in step)].ravel() for step in steps])
    inner_links = np.bincount(tails, minlength=n) + np.bincount(heads, minlength=n)
    return _canonical(_random_laplacian(tails, heads, 2 * len(steps) - inner_links, random))


def cloud(n: int, k: int = 12, seed: int = 0) -> csr_array:
    """Build diffusion on an unstructured graph: random points in the unit cube.

    Each point is linked to its `k` nearest neighbours, with weights drawn uniformly from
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

    n, k, random = _integer("n", n, least=2), _integer("k", k, least=1), _generator(seed)
    if k >= n:
        raise InputError(f"k must be below n: {n} points cannot have {k} neighbours each")
    _check_entries(n * (2 * k + 1))
    points = random.random((n, 3))
    # The nearest point to each is itself.
    nearest = KDTree(points, leafsize=16).query(points, k + 1, workers=-1)[1][:, 1:]
    tails, heads = np.arange(n, dtype=np.int32).repeat(k), nearest.astype(np.int32).ravel()
    near_face = np.minimum(points, 1 - points).min(axis=1) < n ** (-1 / 3)
    matrix = _canonical(_random_laplacian(tails, heads, k * near_face, random))
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return _canonical(matrix[order][:, order])


def convection(m: int, peclet: float = 1.0, seed: int = 0) -> csr_array:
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
    grid, peclet = _grid((_integer("m", m, least=1),) * 3), _real("peclet", peclet)
    velocity = (1.0, 0.5, 0.25)
    flow = _stencil(grid, sum(velocity), behind=velocity, ahead=(0.0, 0.0, 0.0))
    return _canonical(diffusion(grid, seed=seed) + peclet * flow)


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
    grid = _grid(shape, full=True, block_size=3)
    if len(grid) != 3 or min(grid[1:]) < 2:
        raise InputError(f"shape must be three sizes of at least (1, 2, 2), not {shape!r}")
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
        rows = nodes[tuple(_CAN_MOVE[s] for s in step)].ravel()
        slots = next_slot[rows]
        next_slot[rows] += 1
        columns[slots] = nodes[tuple(_CAN_MOVE[-s] for s in step)].ravel()
        products = _gradient_products(grid, step)
        shearing = products.swapaxes(0, 1) + np.eye(3)[..., None] * products.trace()
        blocks[slots] = (lame * products + shear * shearing).transpose(2, 0, 1) / 6**3
    return _canonical(bsr_array((blocks, columns, indptr), shape=(3 * nodes.size,) * 2))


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


def _stencil(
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


def _random_laplacian(
    tails: NDArray[np.int32],
    heads: NDArray[np.int32],
    boundary: NDArray[Any],
    random: np.random.Generator,
) -> csr_array:
    """Form the Laplacian of randomly weighted links, with `boundary` added to its diagonal."""
    n = boundary.size
    weights = coo_array((random.uniform(0.5, 1.5, tails.size), (tails, heads)), (n, n)).tocsr()
    weights = weights + weights.T
    return diags_array(weights.sum(axis=1) + boundary) - weights


def _canonical(matrix: Any) -> csr_array:
    matrix = matrix.tocsr()
    matrix.sort_indices()
    indices, indptr = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
    return csr_array((matrix.data, indices, indptr), shape=matrix.shape)


def _grid(shape: Any, full: bool = False, block_size: int = 1) -> tuple[int, ...]:
    sizes = shape if np.iterable(shape) else [shape]
    grid = tuple(_integer("each size in shape", size, least=1) for size in sizes)
    if not grid:
        raise InputError("shape must have at least one axis")
    n = math.prod(grid)
    if full:
        blocks = math.prod(3 * size - 2 for size in grid)
    else:
        blocks = n + sum(2 * (n - n // size) for size in grid)
    _check_entries(blocks * block_size**2)
    return grid


def _check_entries(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(f"up to {entries:,} entries are more than the limit of 2**31 - 1")


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(_integer("seed", seed, least=0))


def _integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def _real(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite real number, not negative; got {value!r}")
    return float(value)
