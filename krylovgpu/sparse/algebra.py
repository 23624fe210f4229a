"""Matrices made from others. Their patterns depend on the operands' patterns alone.

Masks and vectors have a rank's own entries. For a shared matrix, all of this is collective.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared import products
from krylovgpu.backends.shared.halo import Halo, bounds_of, with_ghosts
from krylovgpu.backends.shared.rows import on_halo, trimmed
from krylovgpu.backends.shared.storage import store
from krylovgpu.errors import InputError


class Submatrix:
    """Some rows and columns, chosen by masks, for any values on one pattern.

    The columns keep their numbers, unless `renumbers` closes the gaps between them.
    """

    def __init__(
        self, backend: Backend, csr: Csr, rows: Array, columns: Array, renumbers: bool = True
    ) -> None:
        self._backend, xp = backend, backend.xp
        own, halo, columns = columns, csr.halo, with_ghosts(backend, csr, columns)
        is_kept = rows[backend.entry_rows(csr.indptr, csr.nnz)] & columns[csr.indices]
        self._positions = positions = xp.flatnonzero(is_kept).astype(np.int32)
        bounds = xp.concatenate([csr.indptr[:-1][rows], csr.indptr[-1:]])
        indptr = xp.searchsorted(positions, bounds).astype(np.int32)
        indices, width = csr.indices[positions], csr.width
        if renumbers:
            indices = (xp.cumsum(columns, dtype=np.int32) - 1)[indices]
            width = int(columns.sum())
            halo = halo and _renumbered(backend, halo, own)
        pattern = Csr.ours(indptr, indices, positions, width, None)
        self._pattern = trimmed(backend, pattern.with_halos(halo))

    def of(self, csr: Csr) -> Csr:
        return self._pattern.with_values(self._backend.take(csr.values, self._positions))


def _renumbered(backend: Backend, halo: Halo, mask: Array) -> Halo:
    bounds, xp = bounds_of(halo.ranks, int(mask.sum())), backend.xp
    numbers = xp.where(mask, xp.cumsum(mask) + int(bounds[halo.ranks.rank]) - 1, -1)
    ghosts = backend.to_host(halo.extend(backend, numbers)[halo.n :])
    return Halo(halo.ranks, bounds, ghosts[ghosts >= 0])


def diagonal_block(backend: Backend, csr: Csr) -> Csr:
    """A rank's rows in its own columns. It takes no other rank."""
    xp, is_own = backend.xp, csr.indices < csr.n
    indptr = (csr.indptr - xp.searchsorted(xp.flatnonzero(~is_own), csr.indptr)).astype(np.int32)
    return Csr(indptr, csr.indices[is_own], csr.values[is_own], found_hermitian=csr.found_hermitian)


def diagonal_matrix(backend: Backend, diagonal: Array) -> Csr:
    steps = backend.xp.arange(len(diagonal) + 1, dtype=np.int32)
    return Csr.ours(steps, steps[:-1], diagonal, len(diagonal), 1)


def scaled(backend: Backend, csr: Csr, rows: Array = None, columns: Array = None) -> Csr:
    """``diag(rows) · csr · diag(columns)``"""
    values = csr.values
    if rows is not None:
        values = values * rows[backend.entry_rows(csr.indptr, csr.nnz)]
    if columns is not None:
        values = values * with_ghosts(backend, csr, columns)[csr.indices]
    return csr.with_values(values)


def add(backend: Backend, *terms: Csr) -> Csr:
    """Of square matrices."""
    halos, n = [each.halo for each in terms if each.halo], terms[0].n
    halo = halos[0].reaching(*(each.ghosts for each in halos)) if halos else None
    triplets = [
        (backend.entry_rows(each.indptr, each.nnz), each.indices, each.values)
        for each in (on_halo(backend, term, halo) if halo and term.halo else term for term in terms)
    ]
    every = map(backend.xp.concatenate, zip(*triplets, strict=True))
    total = backend.from_triplets(halo.width if halo else n, *every)
    return replace(total, indptr=total.indptr[: n + 1]).with_halos(halo)


def multiply(backend: Backend, left: Csr, middle: Csr, right: Csr) -> Csr:
    """In double precision."""
    dtype = widened(np.result_type(left.dtype, middle.dtype, right.dtype))
    factors = left.astype(dtype), middle.astype(dtype), right.astype(dtype)
    unlimited = partial(backend.triple_product, most_entries=(MAX_ENTRIES, MAX_ENTRIES))
    product = products.triple(backend, *factors, unlimited)
    if product is None:
        raise InputError(f"a product of parts of A has more than {MAX_ENTRIES:,} entries")
    return product


def times_vector(backend: Backend, csr: Csr, x: Array) -> Array:
    y = backend.xp.empty(csr.n, csr.dtype)
    store(backend, csr).bind()(x.astype(csr.dtype, copy=False), y)
    return y


def row_sums(backend: Backend, csr: Csr) -> Array:
    return times_vector(backend, csr, backend.xp.ones(csr.own_columns, csr.dtype))


def only_fixes_a_value(backend: Backend, csr: Csr, diagonal: Array) -> Array:
    """For each row, whether it holds next to nothing beside its `diagonal` entry."""
    sizes = row_sums(backend, csr.with_values(abs(csr.values)))
    return sizes <= (1 + 4 * float(np.finfo(csr.dtype).eps)) * abs(diagonal)


def reciprocals(backend: Backend, values: Array) -> Array:
    """With zero for each zero."""
    with np.errstate(all="ignore"):
        return backend.xp.where(values == 0, 0, 1 / values)


def block_diagonal(backend: Backend, blocks: list[Csr]) -> Csr:
    """Of square matrices of one size."""
    join, n = backend.xp.concatenate, blocks[0].n
    firsts = list(accumulate((block.nnz for block in blocks), initial=0))
    starts = [block.indptr[1:] + first for block, first in zip(blocks, firsts, strict=False)]
    indices = join([block.indices + k * n for k, block in enumerate(blocks)])
    return Csr(join([blocks[0].indptr[:1], *starts]), indices, join([b.values for b in blocks]))
