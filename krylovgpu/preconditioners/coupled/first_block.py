"""What the first block F of a saddle point is made of: stiffness, mass and convection."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend, Relaxation
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.storage import store
from krylovgpu.sparse.blocks import detect_block_size, detect_components
from krylovgpu.sparse.sampling import Mirrored, Rows, sample, spread, total_rows

_SWEEPS, _DAMPING = 4, 0.4
_SAMPLE_ROWS, _LONGEST_SAMPLE, _MIXED_FROM = 64, 500, 0.2


def mass_share(backend: Backend, F: Csr, inverse_diagonal: Array) -> float:
    """``F v / (diag(F) v)`` in a usual row, for a smooth v: 0 for stiffness, and near 1 for mass.

    v is the constant after a few sweeps, which remove what is not smooth in it, such as bubbles.
    """
    xp, matrix = backend.xp, store(backend, F)
    v, spare = xp.ones(F.n, F.dtype), xp.empty(F.n, F.dtype)
    for _ in range(_SWEEPS):
        matrix.relax(v, spare, Relaxation(weights=inverse_diagonal, step=-_DAMPING, keep=1.0))
        v, spare = spare, v
    matrix.relax(v, spare, Relaxation(weights=inverse_diagonal))
    rows = sample(backend, F, F.n)
    v, image = (ranks_of(F).join(backend.to_host(each[rows])) for each in (v, spare))
    weights = abs(v) ** 2
    if not 0 < weights.sum() < np.inf:
        return 1.0
    shares = (image * v.conj()).real / np.where(weights > 0, weights, 1)
    return float(np.clip(np.quantile(shares, 0.4, weights=weights, method="inverted_cdf"), 0, 1))


def skew_share(backend: Backend, F: Csr) -> float:
    """The skew part of a usual entry over its Hermitian part, about the cells' Péclet number."""
    ours, theirs, is_diagonal = Mirrored.of(backend, F)
    ours, theirs = ours[~is_diagonal], theirs[~is_diagonal]
    sizes = abs(ours) + abs(theirs)
    counts = sizes > 1e-8 * np.median(sizes) if len(sizes) else sizes > 0
    return (
        float(np.median(abs(ours - theirs.conj())[counts] / sizes[counts])) if counts.any() else 0.0
    )


def mixes_components(backend: Backend, F: Csr) -> bool:
    """Whether F seems to couple components, as a symmetric gradient does, in no usual numbering.

    Half of those couplings have the sign of the diagonal, which few have in a scalar problem.
    """
    rows = Rows.of(backend, F, spread(_SAMPLE_ROWS, total_rows(F)), _LONGEST_SAMPLE)
    is_diagonal = rows.columns == rows.rows
    pivots = rows.sums(rows.values.real * is_diagonal)
    alike = rows.sums(np.maximum(rows.values.real * np.sign(pivots)[rows.owners], 0) * ~is_diagonal)
    if np.mean(alike > _MIXED_FROM * abs(pivots)) < 0.5:
        return False
    return detect_block_size(backend, F, 3) == 1 == detect_components(backend, F, (2, 3))
