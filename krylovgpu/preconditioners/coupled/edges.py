"""Whether a discrete gradient and its nodes fit a curl-curl matrix."""

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, InputError
from krylovgpu.inputs.held import HeldArray, HeldMatrix
from krylovgpu.sparse import algebra

_SAMPLES, _MOST_EDGES = 64, 32  # nodes, and the edges at each that are looked at
# Of a unit diagonal: below the first a vector is nearly null, and above the second it is not.
_NULL, _NOT_NULL = 0.01, 0.1
_LONGEST_USUAL_EDGE, _FEWEST_NODES = 0.6, 500  # of the distance between any two of so many nodes


def checked_mesh(
    backend: Backend, A: Csr, gradient: HeldMatrix, coordinates: HeldArray
) -> tuple[Csr, list[Array]]:
    """The gradient, and the edges' extents along each axis that has any."""
    _check_shapes(A.n, gradient.shape, coordinates.shape)
    G, points = gradient.on(backend), coordinates.on(backend)
    if G.dtype.kind == "c" and G.values.imag.any():
        raise InputError("gradient must be real")
    G = G.with_values(G.values.real.astype(np.float64))
    counts = algebra.row_sums(backend, G.with_values(1.0 * (G.values != 0)))
    is_uneven = abs(algebra.row_sums(backend, G)) > 1e-6 * algebra.row_sums(
        backend, G.with_values(abs(G.values))
    )
    if (row := first_true((counts > 2) | ((counts == 2) & is_uneven))) is not None:
        raise InputError(
            f"row {FIRST_ROW.get() + row} of gradient is not an edge: each row must hold −1 at one "
            "node and 1 at another, as for lowest-order edge elements"
        )
    if not counts.any():
        raise InputError("gradient has no edges: all its entries are zero")
    _check_stars(backend, A, G)
    tangents = [algebra.times_vector(backend, G, axis.copy()) * (counts == 2) for axis in points.T]
    if not (tangents := [tangent for tangent in tangents if tangent.any()]):
        raise InputError("coordinates has the two nodes of each edge in one place")
    if G.width >= _FEWEST_NODES:
        _check_lengths(backend, G, points)
    return G, tangents


def _check_shapes(n: int, gradient: tuple[int, ...], coordinates: tuple[int, ...]) -> None:
    edges, nodes = gradient
    if edges != n:
        remedy = "Transpose it." if nodes == n else "Remove the same boundary edges from both."
        raise InputError(
            f"gradient has shape {gradient}, but A has {n} rows, one for each edge. {remedy}"
        )
    if coordinates not in ((nodes, 2), (nodes, 3)):
        raise InputError(
            f"coordinates has shape {coordinates}, but gradient has {nodes} nodes: it must be "
            f"({nodes}, 2) or ({nodes}, 3)"
        )


def _check_stars(backend: Backend, A: Csr, G: Csr) -> None:
    """The edges at a node are coupled in A. Any null vector of theirs is the node's gradient."""
    xp, stars = backend.xp, backend.transpose(G)
    nodes = xp.arange(0, stars.n, stars.n // _SAMPLES | 1)
    positions = stars.indptr[nodes, None] + xp.arange(_MOST_EDGES, dtype=np.int32)
    positions = xp.where(positions < stars.indptr[nodes + 1, None], positions, -1)
    edges, shape = stars.indices[positions], (len(nodes), _MOST_EDGES, _MOST_EDGES)
    pairs = (xp.broadcast_to(each, shape).ravel() for each in (edges[:, :, None], edges[:, None]))
    blocks = backend.to_host(backend.take(A.values, backend.locate(A, *pairs))).reshape(shape)
    coupled = apart = fitting = misfitting = 0
    for block, signs in zip(
        blocks, backend.to_host(backend.take(stars.values, positions)), strict=True
    ):
        used = np.flatnonzero(signs * block.diagonal())
        if not 2 < len(used) < _MOST_EDGES:
            continue
        roots = abs(block.diagonal()[used]) ** 0.5
        star, vector = block[np.ix_(used, used)] / np.outer(roots, roots), signs[used] * roots
        is_apart = np.count_nonzero(star) == len(used)
        coupled, apart = coupled + (not is_apart), apart + is_apart
        if np.linalg.svd(star, compute_uv=False)[-1] < _NULL:
            misfits = np.linalg.norm(star @ vector) > _NOT_NULL * np.linalg.norm(vector)
            fitting, misfitting = fitting + (not misfits), misfitting + misfits
    if apart > 3 * coupled and A.nnz > 3 * A.n:
        raise InputError(
            "gradient does not fit A: edges that share a node in it are not coupled in A. Its rows "
            "must be in the order of the rows of A."
        )
    if 3 * misfitting > fitting:
        raise InputError(
            "gradient does not fit A: the curl of its columns is not zero. Each edge must point "
            "the same way in both."
        )


def _check_lengths(backend: Backend, G: Csr, points: Array) -> None:
    xp = backend.xp
    firsts = G.indptr[:-1][xp.diff(G.indptr) == 2][:: G.n // 1000 + 1]
    if len(firsts):
        starts, ends = (backend.to_host(points[G.indices[firsts + k]]) for k in range(2))
        usual = np.median(np.linalg.norm(ends - starts, axis=1))
        # Between nodes that are paired at random.
        across = np.median(
            np.linalg.norm(np.random.default_rng(0).permutation(ends) - starts, axis=1)
        )
        if usual > _LONGEST_USUAL_EDGE * across:
            raise InputError(
                "coordinates does not fit gradient: the edges span the whole mesh. Its rows must "
                "be in the order of the columns of gradient."
            )
