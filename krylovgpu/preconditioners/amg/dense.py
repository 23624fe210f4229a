"""The coarsest level's dense solve."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.backends.dense import by_pivoting
from krylovgpu.backends.kernels import Dense
from krylovgpu.backends.protocol import Backend, DenseInverse
from krylovgpu.backends.shared.halo import Halo, with_ghosts
from krylovgpu.backends.shared.rows import as_square, on_halo
from krylovgpu.preconditioners.amg.level import Level


def dense_inverse(level: Level, noise: float, hermitian: bool) -> tuple[Csr, float]:
    """The inverse as a full matrix, and its largest magnitude.

    Singular values up to `noise` count as large ones. Inverting them would amplify rounding errors,
    and dropping them would leave a singular result.
    """
    backend, A, own, size = level.backend, level.A, level.rows, level.A.block[0]
    if A.halo is None:
        return _inverse(backend, A, level.roots, level.scaled_modes, noise, hermitian)
    # Each rank with rows inverts the whole. That is one rank, unless this is the only level.
    nodes = A.halo.reaching(np.arange(A.halo.total if own else 0))
    A = on_halo(backend, A, nodes)
    roots, modes = (with_ghosts(backend, A, each) for each in (level.roots, level.scaled_modes))
    whole, largest = _inverse(backend, as_square(backend, A), roots, modes, noise, hermitian)
    halo = Halo(nodes.ranks, nodes.bounds * size, rows_of_blocks(np, nodes.ghosts, size))
    arrays = whole.indptr[: own + 1], whole.indices[: own * whole.n], whole.values[: own * whole.n]
    return Csr.ours(*arrays, whole.n, whole.n).with_halos(halo), nodes.ranks.max(largest)


def _inverse(
    backend: Backend, A: Csr, roots: Array, modes: Array, noise: float, hermitian: bool
) -> tuple[Csr, float]:
    xp, n = backend.xp, len(modes)
    dense, columns = xp.empty((n, n), A.dtype), xp.empty(n * n, np.int32)
    if n == 0:
        return Csr(xp.zeros(1, np.int32), columns, dense.ravel()), 0.0
    scales = xp.empty(0, A.dtype) if roots is None else roots
    backend.row_kernels(Dense, A, A.dtype, entries_a_lane=0.01).fill_dense(
        A.indptr, A.indices, A.values, A.block[0], scales, dense, columns
    )

    def sound(inverse: DenseInverse | None) -> DenseInverse | None:
        # The sum bounds the 2-norm; NaN fails.
        return inverse if inverse and inverse.sum_of_magnitudes * noise < 1 else None

    inverse = (
        sound(backend.invert(dense, hermitian))
        or (_fill_null_modes(dense, modes, noise) and sound(backend.invert(dense, hermitian)))
        or sound(by_pivoting(xp, dense, hermitian))
        or _by_spectrum(backend, dense, noise, hermitian)
    )
    indptr = xp.arange(0, n * n + 1, n, dtype=np.int32)
    return Csr.ours(indptr, columns, inverse.values.ravel(), n, n), inverse.greatest


def _fill_null_modes(dense: Array, modes: Array, noise: float) -> bool:
    """Whether there were any. They are the usual null space, and far cheaper than a spectrum."""
    has_any, diagonal = False, dense.diagonal()
    largest = diagonal[int(abs(diagonal).argmax())].item()
    for mode in modes.T if abs(largest) > noise else ():
        with np.errstate(all="ignore"):
            mode = mode / abs(mode).max()
            mode = mode / (abs(mode) ** 2).sum() ** 0.5
        if float((abs((dense * mode).sum(axis=1)) ** 2).sum()) <= noise**2:
            dense += (largest * mode)[:, None] * mode.conj()
            has_any = True
    return has_any


def _by_spectrum(backend: Backend, dense: Array, noise: float, hermitian: bool) -> DenseInverse:
    xp = backend.xp
    if hermitian:
        values, left = xp.linalg.eigh(dense)
        right = left
    else:
        left, values, adjoint_right = xp.linalg.svd(dense)
        right = adjoint_right.conj().T
    largest = float(values[abs(values).argmax()])
    values = xp.where(abs(values) > noise, values, largest if abs(largest) > noise else np.inf)
    inverse = (right / values) @ left.conj().T
    return DenseInverse(inverse, float(abs(inverse).sum()), float(abs(inverse).max()))
