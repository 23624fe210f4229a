"""Rows on their way between ranks. Only these pass through the host."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.backends.shared.halo import Halo, travel


class Parcel(NamedTuple):
    """Rows on the host, with global columns."""

    lengths: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, backend: Backend, csr: Csr, rows: Array) -> "Parcel":
        assert csr.halo
        starts, lengths = spans_of(backend, csr, rows)
        positions = backend.adopt(positions_in(starts, lengths))
        columns, values = (backend.to_host(each[positions]) for each in (csr.indices, csr.values))
        return cls(lengths, csr.halo.to_global(columns), values)

    def sent(self, ranks: Ranks, sends: dict[int, slice], receives: dict[int, slice]) -> "Parcel":
        """The rows that come back for these, as `travel` has it."""
        lengths = travel(ranks, self.lengths, sends, receives)
        ways = _of_entries(sends, self.lengths), _of_entries(receives, lengths)
        return Parcel(lengths, *(travel(ranks, each, *ways) for each in self[1:]))

    def canonical(self, halo: Halo, rows: Array, count: int) -> Csr:
        """As `count` rows on the host, of which these are terms. Columns beyond `halo` drop out."""
        columns = halo.to_local(self.columns)
        keys = np.where(columns < 0, -1, np.repeat(rows, self.lengths) * halo.width + columns)
        order = np.argsort(keys, kind="stable")[np.count_nonzero(columns < 0) :]
        keys, is_first = keys[order], np.ones(len(order), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        firsts, others = order[is_first], np.flatnonzero(~is_first)
        values, slots = self.values[firsts], others - np.arange(1, len(others) + 1)
        terms = others - np.flatnonzero(is_first)[slots]
        for term in range(1, terms.max(initial=0) + 1):  # no slot has two of one number
            values[slots[terms == term]] += self.values[order[others[terms == term]]]
        indptr = np.searchsorted(keys[is_first], np.arange(count + 1) * halo.width)
        return Csr(indptr.astype(np.int32), columns[firsts], values)


def spans_of(backend: Backend, csr: Csr, rows: Array) -> tuple[Array, Array]:
    """On the host, the starts and the lengths of these rows."""
    ((starts, ends),) = backend.fetch(np.add.outer([0, 1], rows), csr.indptr)
    return starts, ends - starts


def positions_in(starts: Array, lengths: Array) -> Array:
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)


def from_global_columns(bare: Halo, indptr: Array, columns: Array, values: Array) -> Csr:
    """On the host, from canonical rows. Of `bare`, only the bounds count."""
    outside = np.flatnonzero(~bare.owns(columns))
    halo, indptr = bare.reaching(columns[outside]), indptr.astype(np.int32)
    csr = Csr(indptr, halo.to_local(columns), values.copy())
    # Only the ghosts of earlier ranks are now out of order.
    rows = np.unique(np.searchsorted(indptr, outside[columns[outside] < halo.first], "right") - 1)
    lengths = indptr[rows + 1] - indptr[rows]
    at = positions_in(indptr[rows], lengths)
    ordered = Parcel(lengths, columns[at], values[at]).canonical(halo, rows, csr.n)
    csr.indices[at], csr.values[at] = ordered.indices, ordered.values
    return csr.with_halos(halo)


def used_ghosts(backend: Backend, csr: Csr) -> Array:
    assert csr.halo
    is_used = backend.xp.zeros(csr.width, bool)
    is_used[csr.indices[csr.indices >= csr.halo.n]] = True
    return csr.halo.ghosts[backend.to_host(is_used[csr.halo.n :])]


def on_halo(backend: Backend, csr: Csr, halo: Halo) -> Csr:
    """With the ghosts of `halo`. Any that it lacks become column −1."""
    assert csr.halo
    if np.array_equal(csr.halo.ghosts, halo.ghosts):
        return csr.with_halos(halo, csr.row_halo)
    indices, at = csr.indices.copy(), backend.xp.flatnonzero(csr.indices >= halo.n)
    indices[at] = backend.adopt(halo.to_local(csr.halo.ghosts))[indices[at] - halo.n]
    moved = Csr(csr.indptr, indices, csr.values, csr.block_hint, None, csr.found_hermitian)
    return moved.with_halos(halo, csr.row_halo)


def trimmed(backend: Backend, csr: Csr) -> Csr:
    """Without the ghosts that no entry uses, which would travel in every product."""
    return on_halo(backend, csr, csr.halo.reaching(used_ghosts(backend, csr))) if csr.halo else csr


def with_ghost_rows(backend: Backend, csr: Csr, rows: Halo, grows: bool = True) -> Csr:
    """Its own rows, and then the ghosts of `rows`. Unless it `grows`, it gains no columns."""
    assert csr.halo
    theirs = Parcel.of(backend, csr, rows.shared).sent(rows.ranks, rows.outgoing, rows.incoming)
    halo = csr.halo.reaching(csr.halo.ghosts, theirs.columns) if grows else csr.halo
    if not (count := len(rows.ghosts)):
        return csr.with_halos(halo)
    own, join = on_halo(backend, csr, halo), backend.xp.concatenate
    more = theirs.canonical(halo, np.arange(count), count).mapped(backend.adopt)
    indptr = join([own.indptr, own.nnz + more.indptr[1:]])
    indices, values = join([own.indices, more.indices]), join([own.values, more.values])
    return Csr.ours(indptr, indices, values, halo.width, None).with_halos(halo)


def as_square(backend: Backend, csr: Csr) -> Csr:
    """The rows and columns that a rank sees of a square matrix: its own, and its ghosts."""
    return with_ghost_rows(backend, csr, csr.halo, grows=False) if csr.halo else csr


def on_first_rank(backend: Backend, csr: Csr) -> Csr | None:
    """A square matrix, whole."""
    if csr.halo is None:
        return csr
    is_first = csr.halo.ranks.rank == 0
    everything = csr.halo.reaching(np.arange(csr.halo.total * is_first))
    rows = with_ghost_rows(backend, csr, everything)
    if not is_first:
        return None
    rows = on_halo(backend, rows, everything)
    return Csr(rows.indptr, rows.indices, rows.values, found_hermitian=csr.found_hermitian)


def assembled(backend: Backend, csr: Csr) -> Csr:
    """With the terms of other ranks' rows sent to them, and added there."""
    if not (csr.halo and (rows := csr.row_halo)):
        return csr
    terms = Parcel.of(backend, csr, np.arange(rows.n, csr.n))
    theirs, end = terms.sent(rows.ranks, rows.incoming, rows.outgoing), int(csr.indptr[rows.n])
    own = Csr(csr.indptr[: rows.n + 1], csr.indices[:end], csr.values[:end]).with_halos(csr.halo)
    halo = csr.halo.reaching(used_ghosts(backend, own), theirs.columns)
    own = on_halo(backend, own, halo)
    changed, slots = np.unique(rows.shared, return_inverse=True)
    both = Parcel(*map(np.concatenate, zip(Parcel.of(backend, own, changed), theirs, strict=True)))
    sums = both.canonical(halo, np.append(np.arange(len(changed)), slots), len(changed))
    return _replaced(backend, own, changed, sums).with_halos(halo)


def _replaced(backend: Backend, csr: Csr, rows: Array, new: Csr) -> Csr:
    xp, new_lengths = backend.xp, np.diff(new.indptr)
    lengths, indptr = xp.diff(csr.indptr), xp.zeros(csr.n + 1, np.int32)
    lengths[backend.adopt(rows)] = backend.adopt(new_lengths)
    indptr[1:] = xp.cumsum(lengths)
    nnz = int(indptr[-1])
    out = Csr.ours(
        indptr, xp.empty(nnz, np.int32), xp.empty((nnz, *new.values.shape[1:]), csr.dtype), 0, None
    )
    old_at, new_at = (backend.adopt(positions_in(*spans_of(backend, m, rows))) for m in (csr, out))
    is_kept, is_old = xp.ones(csr.nnz, bool), xp.ones(nnz, bool)
    is_kept[old_at], is_old[new_at] = False, False
    out.indices[is_old], out.indices[new_at] = csr.indices[is_kept], backend.adopt(new.indices)
    out.values[is_old], out.values[new_at] = csr.values[is_kept], backend.adopt(new.values)
    return out


def _of_entries(ranges: dict[int, slice], lengths: Array) -> dict[int, slice]:
    ends = np.append(0, lengths.cumsum())
    return {rank: slice(ends[part.start], ends[part.stop]) for rank, part in ranges.items()}
