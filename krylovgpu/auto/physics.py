"""The marks that some kinds of physics leave in the entries of a matrix."""

import math
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.sparse.sampling import Mirrored, Rows, spread, total_rows

FEWEST_ROWS = 5000  # below this, it does not pay to know more of a matrix
_CANCELLED, _LEAST_COUPLING = 0.02, 0.1
_COARSEST_WAVE = 0.6  # of the diagonal: the row sum at four points a wavelength
_PATCHES, _PATCH_ROWS, _RINGS, _LONGEST_ROW = 3, 200, 5, 100
_NULL, _LEAST_NULL_SHARE = 0.01, 0.015


def displacements(sample: Rows, n: int) -> tuple[int, bool] | None:
    """The unknowns of a node, and whether they are interleaved, if the rows are those of a solid.

    A shift along one axis causes no force along another, so the couplings between axes cancel.
    """
    if len(sample.columns) < 8 * len(sample.numbers):
        return None
    rows, columns, values = sample.rows, sample.columns, sample.values.real
    sizes = sample.sums(abs(values))
    for size in (size for size in (3, 2) if n % size == 0):
        for step in (1, n // size):
            axes = (columns // step - rows // step) % size
            across = sample.sums(abs(values) * (axes > 0))
            left = sum(abs(sample.sums(values * (axes == axis))) for axis in range(1, size))
            if np.mean((across > _LEAST_COUPLING * sizes) & (left < _CANCELLED * across)) >= 0.3:
                return size, step == 1
    return None


def wave_number(sums: Array, pivots: Array, dtype: DType) -> float:
    """k times the mesh width, or 0. Rows of ``K − k² M`` sum to about ``−(k h / 2)²`` pivots."""
    noise = float(np.finfo(dtype).eps) ** 0.75
    is_wave = (-sums > noise * pivots) & (-sums < _COARSEST_WAVE * pivots)
    if np.count_nonzero(is_wave) < 0.65 * len(sums):
        return 0.0
    return 2 * math.sqrt(np.mean(-sums[is_wave] / pivots[is_wave]))


class Mirrors(NamedTuple):
    """Shares of the entries."""

    stored: float  # whose mirror across the diagonal is not zero
    alike: float  # which is also about as large, as it is without convection


def mirrors_of(backend: Backend, csr: Csr) -> Mirrors:
    ours, theirs = map(abs, Mirrored.of(backend, csr)[:2])
    counts = ours > 1e-8 * np.median(ours)
    ours, theirs, count = ours[counts], theirs[counts], max(int(counts.sum()), 1)
    return Mirrors(
        np.count_nonzero(theirs) / count, (abs(ours - theirs) < 1e-3 * ours).sum() / count
    )


def has_local_null_vectors(backend: Backend, csr: Csr) -> bool:
    """Whether small patches are nearly singular, as the gradients make those of a curl-curl."""
    for centre in spread(_PATCHES, total_rows(csr)):
        patch = np.array([centre])
        for _ in range(_RINGS):
            reached = np.append(patch, Rows.of(backend, csr, patch, _LONGEST_ROW).columns)
            patch = reached[np.sort(np.unique(reached, return_index=True)[1])][:_PATCH_ROWS]
        patch.sort()
        rows, dense = Rows.of(backend, csr, patch, _LONGEST_ROW), np.zeros((len(patch),) * 2)
        is_inside = np.isin(rows.columns, patch)
        places = np.searchsorted(patch, rows.columns[is_inside])
        dense[rows.owners[is_inside], places] = rows.values.real[is_inside]
        roots = np.sqrt(np.where(dense.diagonal() == 0, 1, abs(dense.diagonal())))
        values = np.linalg.eigvalsh(dense / roots / roots[:, None])
        if np.mean(abs(values) < _NULL) >= _LEAST_NULL_SHARE:
            return True
    return False
