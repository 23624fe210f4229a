"""Value types, and the form in which a stored matrix passes between the floors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from krylovgpu.backends.shared.halo import Halo

Array: TypeAlias = Any  # NumPy's or CuPy's, whichever the back end uses
DType: TypeAlias = np.dtype[Any]

VALUE_TYPES = tuple(map(np.dtype, ["float32", "float64", "complex64", "complex128"]))
MAX_ENTRIES = 2**31 - 1  # indices have 32 bits


def widened(dtype: DType) -> DType:
    """The double-precision type in which sums, scalars and true residuals are kept."""
    return np.promote_types(dtype, np.float64)


def narrowed(dtype: DType) -> DType:
    return np.dtype(np.complex64 if dtype.kind == "c" else np.float32)


def width_of(vectors: Array) -> int:
    return 1 if vectors.ndim == 1 else vectors.shape[1]


def rows_of_blocks(xp: Any, blocks: Array, size: int) -> Array:
    return (blocks[:, None] * size + xp.arange(size, dtype=np.int32)).ravel()


@dataclass
class PatternFacts:
    """What a back end knows of a pattern, and need not work out again for other values on it."""

    is_ours: bool = False  # it made the indices, so it may keep them
    longest_row: int | None = None
    layout: Any = None


@dataclass(frozen=True)
class Csr:
    """A matrix with 32-bit, sorted, unique indices, in contiguous arrays of one back end.

    The arrays may be the user's own: never write to them, and copy what outlives the call.
    With values of three dimensions it is BSR, and its rows, columns and entries are of blocks.

    With a `halo` it is one rank's part of a matrix, whose own columns come before its ghosts. With
    a `row_halo` too, its last rows are terms of other ranks' rows.
    """

    indptr: Array
    indices: Array
    values: Array
    block_hint: int | None = None  # the size of the blocks that the user stored it in
    columns: int | None = None  # unless it is square
    found_hermitian: bool = False  # these values have passed the test
    halo: "Halo | None" = None
    row_halo: "Halo | None" = None
    facts: PatternFacts = field(default_factory=PatternFacts, init=False, repr=False, compare=False)

    @classmethod
    def ours(
        cls, indptr: Array, indices: Array, values: Array, columns: int, longest_row: int | None
    ) -> "Csr":
        csr = cls(indptr, indices, values, columns=columns)
        csr.facts.is_ours, csr.facts.longest_row = True, longest_row
        return csr

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    @property
    def width(self) -> int:
        return self.n if self.columns is None else self.columns

    @property
    def own_rows(self) -> int:
        return self.row_halo.n if self.row_halo else self.n

    @property
    def own_columns(self) -> int:
        return self.halo.n if self.halo else self.width

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def mean_length(self) -> float:
        return self.nnz / max(self.n, 1)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def block(self) -> tuple[int, int]:
        return self.values.shape[1:] or (1, 1)

    def with_values(self, values: Array) -> "Csr":
        shape = (self.block_hint, self.columns, False, self.halo, self.row_halo)
        return self._with_facts(Csr(self.indptr, self.indices, values, *shape))

    def with_halos(self, halo: "Halo | None", row_halo: "Halo | None" = None) -> "Csr":
        if halo is None:
            return self
        return self._with_facts(replace(self, columns=halo.width, halo=halo, row_halo=row_halo))

    def _with_facts(self, csr: "Csr") -> "Csr":
        object.__setattr__(csr, "facts", self.facts)
        return csr

    def astype(self, dtype: DType) -> "Csr":
        return self if dtype == self.dtype else self.with_values(self.values.astype(dtype))

    def conjugated(self) -> "Csr":
        return self.with_values(self.values.conj()) if self.dtype.kind == "c" else self

    def copy(self) -> "Csr":
        return self.mapped(lambda array: array.copy())

    def mapped(self, move: Callable[[Array], Array]) -> "Csr":
        indptr, indices, values = map(move, (self.indptr, self.indices, self.values))
        return replace(self, indptr=indptr, indices=indices, values=values)

    def pattern(self) -> "Csr":
        """A copy of the indices, with no values but their type."""
        return self.with_values(self.values[:0]).copy()

    def bandwidth(self, xp: Any) -> int:
        """The greatest distance of an entry from the diagonal."""
        if self.nnz == 0:
            return 0
        rows, starts, ends = xp.arange(self.n, dtype=np.int32), self.indptr[:-1], self.indptr[1:]
        first, last = self.indices[xp.minimum(starts, self.nnz - 1)], self.indices[ends - 1]
        return int((xp.maximum(rows - first, last - rows) * (ends > starts)).max())

    def row_of(self, position: int) -> int:
        """The row of one stored entry."""
        return int((self.indptr <= position).sum()) - 1


class Scales(NamedTuple):
    """Factors for a matrix's rows and columns, in its widened type. `None` stands for ones."""

    rows: Array = None
    columns: Array = None


UNSCALED = Scales()
