"""What the first block F of a saddle point is made of: stiffness, mass and convection."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.sparse.sampling import sample, sample_entries

_SWEEPS, _DAMPING = 4, 0.4


def mass_share(backend: Backend, F: Csr, inverse_diagonal: Array) -> float:
    """``F v / (diag(F) v)`` in a usual row, for a smooth v: 0 for stiffness, and near 1 for mass.

    v is the constant after a few sweeps, which remove what is not smooth in it, such as bubbles.
    """
    xp, matrix = backend.xp, backend.matrix(F)
    v, spare = xp.ones(F.n, F.dtype), xp.empty(F.n, F.dtype)
    for _ in range(_SWEEPS):
        matrix.relax(v, spare, Relaxation(weights=inverse_diagonal, step=-_DAMPING, keep=1.0))
        v, spare = spare, v
    matrix.relax(v, spare, Relaxation(weights=inverse_diagonal))
    rows = sample(backend, F.n)
    v, image = backend.to_host(v[rows]), backend.to_host(spare[rows])
    weights = abs(v) ** 2
    if not 0 < weights.sum() < np.inf:
        return 1.0
    shares = (image * v.conj()).real / np.where(weights > 0, weights, 1)
    return float(np.clip(np.quantile(shares, 0.4, weights=weights, method="inverted_cdf"), 0, 1))


def skew_share(backend: Backend, F: Csr) -> float:
    """The skew part of a usual entry over its Hermitian part, about the cells' Péclet number."""
    rows, columns, values = sample_entries(backend, F)
    mirrors = backend.take(F.values, backend.locate(F, columns, rows))
    ours, theirs = (backend.to_host(each[rows != columns]) for each in (values, mirrors))
    sizes = abs(ours) + abs(theirs)
    counts = sizes > 1e-8 * np.median(sizes) if len(sizes) else sizes > 0
    return (
        float(np.median(abs(ours - theirs.conj())[counts] / sizes[counts])) if counts.any() else 0.0
    )
