"""Matrices made from others. Their patterns depend on the operands' patterns alone."""

from itertools import accumulate

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError


class Submatrix:
    """Some rows and columns, chosen by masks, for any values on one pattern.

    The columns keep their numbers, unless `renumbers` closes the gaps between them.
    """

    def __init__(
        self, backend: Backend, csr: Csr, rows: Array, columns: Array, renumbers: bool = True
    ) -> None:
        self._backend, xp = backend, backend.xp
        is_kept = rows[backend.entry_rows(csr.indptr, csr.nnz)] & columns[csr.indices]
        self._positions = positions = xp.flatnonzero(is_kept).astype(np.int32)
        bounds = xp.concatenate([csr.indptr[:-1][rows], csr.indptr[-1:]])
        indptr = xp.searchsorted(positions, bounds).astype(np.int32)
        indices, width = csr.indices[positions], csr.width
        if renumbers:
            indices = (xp.cumsum(columns, dtype=np.int32) - 1)[indices]
            width = int(columns.sum())
        self._pattern = Csr.ours(indptr, indices, positions, width, None)

    def of(self, csr: Csr) -> Csr:
        return self._pattern.with_values(self._backend.take(csr.values, self._positions))


def diagonal_matrix(backend: Backend, diagonal: Array) -> Csr:
    steps = backend.xp.arange(len(diagonal) + 1, dtype=np.int32)
    return Csr.ours(steps, steps[:-1], diagonal, len(diagonal), 1)


def scaled(backend: Backend, csr: Csr, rows: Array = None, columns: Array = None) -> Csr:
    """``diag(rows) · csr · diag(columns)``"""
    values = csr.values
    if rows is not None:
        values = values * rows[backend.entry_rows(csr.indptr, csr.nnz)]
    if columns is not None:
        values = values * columns[csr.indices]
    return csr.with_values(values)


def add(backend: Backend, *terms: Csr) -> Csr:
    """Of square matrices."""
    triplets = [
        (backend.entry_rows(each.indptr, each.nnz), each.indices, each.values) for each in terms
    ]
    return backend.from_triplets(
        terms[0].n, *map(backend.xp.concatenate, zip(*triplets, strict=True))
    )


def multiply(backend: Backend, left: Csr, middle: Csr, right: Csr) -> Csr:
    """In double precision."""
    dtype = widened(np.result_type(left.dtype, middle.dtype, right.dtype))
    factors = left.astype(dtype), middle.astype(dtype), right.astype(dtype)
    product = backend.triple_product(*factors, (MAX_ENTRIES, MAX_ENTRIES))
    if product is None:
        raise InputError(f"a product of parts of A has more than {MAX_ENTRIES:,} entries")
    return product


def times_vector(backend: Backend, csr: Csr, x: Array) -> Array:
    y = backend.xp.empty(csr.n, csr.dtype)
    backend.matrix(csr).bind()(x.astype(csr.dtype, copy=False), y)
    return y


def row_sums(backend: Backend, csr: Csr) -> Array:
    return times_vector(backend, csr, backend.xp.ones(csr.width, csr.dtype))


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
