"""The fields of a system: which rows belong to each, and which of them are constraints."""

import math
from typing import NamedTuple

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.halo import with_ghosts
from krylovgpu.backends.shared.rows import as_square
from krylovgpu.errors import FIRST_ROW, InputError
from krylovgpu.inputs.held import HeldArray
from krylovgpu.inputs.properties import take_diagonal
from krylovgpu.sparse import algebra
from krylovgpu.sparse.dissection import dense_from
from krylovgpu.sparse.sampling import total_rows

_MOST_FIELDS, _CLEARLY_SMALLER = 64, 0.75
_FROM_SIZES = (
    "From the sizes of consecutive fields, np.repeat(range(len(sizes)), sizes) makes them."
)


class Field(NamedTuple):
    label: int
    mask: Array
    rows: Array
    size: int  # on all ranks
    is_constraint: bool  # most of its diagonal is zero

    @property
    def name(self) -> str:
        return f"field {self.label}"


def fields_of(backend: Backend, A: Csr, given: object, finds_last: bool) -> list[Field]:
    """In the order of their labels, but with the constraints last.

    With `finds_last`, that includes a stabilised one, which is smaller than what it constrains.
    """
    diagonal = take_diagonal(backend, A)
    labels = (
        checked_labels(backend, given, A)
        if isinstance(given, HeldArray)
        else _guessed(backend, A, diagonal)
    )
    fields, ranks = [], ranks_of(A)
    for label in range(ranks.max(int(labels.max()) if A.n else 0) + 1):
        mask = labels == label
        rows = backend.xp.flatnonzero(mask).astype(np.int32)
        size, zeros = ranks.sum(np.array([len(rows), int((diagonal[rows] == 0).sum())])).tolist()
        if size == 0:
            raise InputError(
                f"no row has the label {label} in fields; labels go 0, 1, … with no gap"
            )
        fields.append(Field(label, mask, rows, size, 2 * zeros > size))
    if all(field.is_constraint for field in fields):
        raise InputError("FieldSplit needs a field whose diagonal is not zero, and A has none")
    smallest = min(fields, key=lambda field: field.size)
    if (
        finds_last
        and smallest.size < _CLEARLY_SMALLER * fields[-1].size
        and is_saddle(backend, A, smallest, ~smallest.mask)
    ):
        fields.sort(key=lambda field: field is smallest)
    return sorted(fields, key=lambda field: field.is_constraint)


def checked_labels(backend: Backend, given: HeldArray, A: Csr) -> Array:
    if given.shape not in ((n := A.n,), (n, 1)):
        raise InputError(
            f"fields has shape {given.shape}, but needs a label for each of the {n} rows of A. "
            + _FROM_SIZES
        )
    labels = given.on(backend).ravel()
    if (row := first_true((labels < 0) | (labels >= _MOST_FIELDS) | (labels % 1 != 0))) is not None:
        raise InputError(
            f"fields[{FIRST_ROW.get() + row}] is {float(labels[row]):g}, but labels are whole "
            f"numbers from 0 to {_MOST_FIELDS - 1}"
        )
    if not ranks_of(A).any(labels.any()):
        raise InputError("fields has only the label 0, and FieldSplit needs two fields or more")
    return labels


def _guessed(backend: Backend, A: Csr, diagonal: Array) -> Array:
    """A stabilised constraint has the rarer sign on its diagonal. Unit rows say nothing of that."""
    is_free = ~algebra.only_fixes_a_value(backend, A, diagonal)
    above, below = is_free & (diagonal.real > 0), is_free & (diagonal.real < 0)
    ranks, n = ranks_of(A), total_rows(A)
    is_last = (diagonal == 0) | (below if ranks.sum(int(below.sum() - above.sum())) <= 0 else above)
    if not ranks.any(is_last.any()):
        is_last = backend.xp.diff(A.indptr) > dense_from(n)
    if ranks.sum(int(is_last.sum())) in (0, n):
        raise InputError(
            "FieldSplit cannot tell the fields of A apart, since its diagonal has no zeros beside "
            f"other entries, nor two signs. Pass fields, with a label for each row. {_FROM_SIZES}"
        )
    return is_last.astype(np.int32)


def is_saddle(backend: Backend, A: Csr, field: Field, others: Array) -> bool:
    """Whether ``−B D⁻¹ Bᵀ`` adds to the field's own diagonal. In a definite system it does not."""
    xp, ranks, seen = backend.xp, ranks_of(A), as_square(backend, A)
    rows, diagonal = backend.entry_rows(A.indptr, A.nnz), take_diagonal(backend, seen)
    positions = xp.flatnonzero(field.mask[rows] & with_ghosts(backend, A, others)[A.indices])
    positions = positions[:: ranks.sum(len(positions)) // 4096 + 1]
    rows, columns = rows[positions], A.indices[positions]
    mirrors = backend.take(seen.values, backend.locate(seen, columns, rows))
    factors = A.values[positions], mirrors, diagonal[rows].conj(), diagonal[columns].conj()
    phases = math.prod(factor * algebra.reciprocals(backend, abs(factor)) for factor in factors)
    return ranks.sum(float(xp.sum(phases).real) + 0.5 * int(xp.count_nonzero(phases))) < 0
