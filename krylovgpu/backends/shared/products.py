"""Transposes and products of shared matrices, from the back end's own on each rank."""

from collections.abc import Callable

import numpy as np

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.backends.shared.rows import assembled, with_ghost_rows


def adjoint(backend: Backend, csr: Csr) -> Csr:
    """That of a rectangular matrix stays where it is, and so has terms of other ranks' rows."""
    if csr.halo is None:
        return backend.transpose(csr).conjugated()
    local = backend.transpose(csr) if csr.nnz else _empty(backend, csr.width, csr.block[::-1], csr)
    columns = csr.row_halo or Halo.of_size(csr.halo.ranks, csr.n)
    result = local.conjugated().with_halos(columns, csr.halo)
    return assembled(backend, result) if np.array_equal(columns.bounds, csr.halo.bounds) else result


def triple(
    backend: Backend, R: Csr, A: Csr, P: Csr, multiply: Callable[[Csr, Csr, Csr], Csr | None]
) -> Csr | None:
    """``R A P`` by `multiply`, or `None` if that gives up on any rank.

    Beside a shared matrix, one with no halo stands for its rank's block of a block diagonal.
    """
    halo = R.halo or A.halo or P.halo
    if halo is None:
        return multiply(R, A, P)
    R, A, P = (with_halo(halo.ranks, each) for each in (R, A, P))
    assert R.halo
    A = with_ghost_rows(backend, A, R.halo) if halo.ranks.any(len(R.halo.ghosts)) else A
    assert A.halo
    P = with_ghost_rows(backend, P, A.halo)
    is_empty = not (R.nnz and A.nnz and P.nnz)
    terms = _empty(backend, R.n, (R.block[0], P.block[1]), A) if is_empty else multiply(R, A, P)
    if halo.ranks.any(terms is None) or terms is None:
        return None
    return assembled(backend, terms.with_halos(P.halo, R.row_halo))


def with_halo(ranks: Ranks, csr: Csr) -> Csr:
    return csr if csr.halo else csr.with_halos(Halo.of_size(ranks, csr.width))


def _empty(backend: Backend, rows: int, block: tuple[int, ...], like: Csr) -> Csr:
    xp, shape = backend.xp, (0, *block)[: like.values.ndim]
    indptr, indices = xp.zeros(rows + 1, np.int32), xp.empty(0, np.int32)
    return Csr.ours(indptr, indices, xp.empty(shape, like.dtype), 0, 0)
