"""Stored matrices of any library and format, checked and turned into a `Csr`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import SharedMatrix, ranks_of
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.backends.shared.rows import on_halo
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.foreign.library import SparseArrays
from krylovgpu.inputs.options import natural_type, refuse_complex
from krylovgpu.inputs.properties import global_numbers
from krylovgpu.inputs.vectors import as_array, first_non_finite


def square_size(name: str, shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{name} must be a square matrix, but has shape {tuple(shape)}")
    if shape[0] >= MAX_ENTRIES:
        raise InputError(f"{name} has {shape[0]:,} rows; one device takes {MAX_ENTRIES - 1:,}")
    return int(shape[0])


class StoredMatrix:
    """A user's sparse or dense matrix, after the checks that copy nothing.

    `ignored(rows, columns)` marks entries that will not be used, so that nothing in them is wrong.
    """

    halo: Halo | None = None

    def __init__(
        self, name: str, given: Any, ignored: Callable[[Array, Array], Array] | None = None
    ) -> None:
        if hasattr(given, "matvec") or callable(given):
            raise InputError(f"{name} must be a stored matrix here, not an operator or a function")
        if isinstance(given, SharedMatrix):
            raise InputError(
                f"{name} is a DistributedMatrix, which only solvers and preconditioners take"
            )
        self.name, self._ignored = name, ignored
        if (library := library_of(given.__class__)) and library.is_sparse(given):
            self._size(given.shape)
            given = library.sparse(name, given)
        is_foreign = isinstance(given, SparseArrays)
        self._format = given.format if is_foreign or hasattr(given, "tocsr") else "dense"
        self._given = as_array(name, given) if self._format == "dense" else given
        if self._format == "dense" and self._given.ndim == 0:
            raise InputError(
                f"{name} must be a sparse matrix, a dense array or a LinearOperator, "
                f"not {type(given).__name__}"
            )
        self.dtype = natural_type(name, self._given.dtype)
        self.n, self.shape = self._size(self._given.shape), tuple(self._given.shape)
        self.home = backends.home_of(given.data if is_foreign else self._given)
        self.entries = self.entries_to_choose_by = self._count_entries()
        self.rank_on_node: int | None = None
        if self.entries > MAX_ENTRIES:
            raise InputError(
                f"{name} has {self.entries:,} stored entries; one device takes at most "
                f"2³¹ − 1 = {MAX_ENTRIES:,}, because indices have 32 bits"
            )

    @classmethod
    def of(cls, A: Any) -> "StoredMatrix":
        """`A`, or this rank's rows of it. All ranks choose the same kind of device."""
        if not isinstance(A, SharedMatrix):
            return A if isinstance(A, CheckedMatrix) else cls("A", A)
        rows, ranks = CheckedMatrix(A._csr, A._home), ranks_of(A)
        rows.rank_on_node = ranks.rank_on_node
        rows.entries_to_choose_by = ranks.sum(A._csr.nnz) // ranks.size
        return rows

    def backend(self, device: str) -> Backend:
        return backends.choose(device, self.home, self.entries_to_choose_by, self.rank_on_node)

    def to_csr(self, backend: Backend) -> Csr:
        """The matrix in its own precision, with valid indices and finite values."""
        if self._format == "csr" and (csr := self._if_canonical(backend)):
            return csr
        if self._format == "dense":
            dense = backend.adopt(self._given, self.dtype)
            rows, columns = dense.nonzero()
            csr = backend.from_triplets(self.n, rows, columns, dense[rows, columns])
        elif self._format == "coo":
            csr = self._from_coordinates(backend, self._given)
        elif self._format == "bsr":
            csr = self._from_blocks(backend, self._given)
        else:
            compressed = self._given if self._format in ("csr", "csc") else self._given.tocsr()
            csr = self._from_compressed(backend, compressed)
        return self._finite(backend, csr)

    def on_pattern(self, backend: Backend, pattern: Csr) -> Csr:
        """These values on the pattern of an earlier matrix, of which they may fill a part."""
        self._require_size_of(pattern)
        if self._format == "csr" and self._has_pattern(backend, pattern):  # checked before
            values = backend.adopt(self._given.data, self.dtype)
            return self._finite(backend, pattern.with_values(values))
        new = self.to_csr(backend)
        return self._fitted(backend, new, new.indices, pattern)

    def _require_size_of(self, pattern: Csr) -> None:
        if self.n != pattern.n:
            raise InputError(f"{self.name} has {self.n} rows, but the set-up has {pattern.n}")
        refuse_complex(self.name, self.dtype, pattern.dtype)

    def _fitted(self, backend: Backend, new: Csr, columns: Array, pattern: Csr) -> Csr:
        """`columns` are those of `new` as `pattern` numbers them."""
        positions = backend.locate(pattern, backend.entry_rows(new.indptr, new.nnz), columns)
        outside = first_true((positions < 0) & self._used(backend, new))
        if outside is not None:
            raise InputError(
                f"{describe_entry(self.name, new, outside)} lies outside the pattern that was set "
                "up. Set up anew, or store a zero there from the start."
            )
        values = backend.xp.zeros(pattern.nnz, new.dtype)
        values[positions[positions >= 0]] = new.values[positions >= 0]
        return pattern.with_values(values)

    def _size(self, shape: tuple[int, ...]) -> int:
        return square_size(self.name, shape)

    def _if_canonical(self, backend: Backend) -> Csr | None:
        """The usual case, in one pass; the checks that name what is wrong take a dozen."""
        indptr, indices, values = self._given.indptr, self._given.indices, self._given.data
        if (indptr.shape, indices.shape, values.shape) != ((self.n + 1,), *[(self.entries,)] * 2):
            return None
        if not indptr.dtype == indices.dtype == np.int32:
            return None
        csr = Csr(backend.adopt(indptr), backend.adopt(indices), backend.adopt(values, self.dtype))
        return csr if backend.is_canonical(csr) else None

    def _has_pattern(self, backend: Backend, pattern: Csr) -> bool:
        return self.entries == pattern.nnz and _same_pattern(backend, self._given, pattern)

    def _finite(self, backend: Backend, csr: Csr) -> Csr:
        if first_non_finite(backend, csr.values) is not None:
            csr = csr.with_values(backend.xp.where(self._used(backend, csr), csr.values, 0))
            if (position := first_non_finite(backend, csr.values)) is not None:
                entry = describe_entry(self.name, csr, position)
                raise InputError(f"{entry} is {csr.values[position]}; it must be finite")
        return csr

    def _used(self, backend: Backend, csr: Csr) -> Array:
        if self._ignored is None:
            return backend.xp.ones(csr.nnz, bool)
        return ~self._ignored(backend.entry_rows(csr.indptr, csr.nnz), csr.indices)

    def _count_entries(self) -> int:
        if self._format == "dense":
            return int(np.count_nonzero(self._given))
        if self._format in ("csr", "csc", "bsr", "coo"):
            return int(self._given.data.size)  # `nnz` trusts index arrays not yet checked
        return int(self._given.nnz)

    def _from_coordinates(self, backend: Backend, coo: Any) -> Csr:
        if not len(coo.row) == len(coo.col) == len(coo.data):
            raise InputError(f"the row, col and data arrays of {self.name} differ in length")
        rows = self._indices(backend, coo.row, "row", self.shape[0])
        columns = self._indices(backend, coo.col, "column", self.shape[1])
        return backend.from_triplets(self.n, rows, columns, backend.adopt(coo.data, self.dtype))

    def _from_compressed(self, backend: Backend, matrix: Any) -> Csr:
        by_rows = matrix.format == "csr"
        lines, length = self.shape if by_rows else self.shape[::-1]
        indptr, nnz = self._pointers(backend, matrix, lines)
        minor = self._indices(backend, matrix.indices[:nnz], "column" if by_rows else "row", length)
        values = backend.adopt(matrix.data[:nnz], self.dtype)
        if by_rows and _is_sorted_and_unique(backend, indptr, minor):
            return Csr(indptr, minor, values)
        major = backend.entry_rows(indptr, nnz)
        rows, columns = (major, minor) if by_rows else (minor, major)
        return backend.from_triplets(self.n, rows, columns, values)

    def _from_blocks(self, backend: Backend, bsr: Any) -> Csr:
        height, width = bsr.data.shape[1:]
        indptr, blocks = self._pointers(backend, bsr, self.shape[0] // height)
        indices = self._indices(
            backend, bsr.indices[:blocks], "block column", self.shape[1] // width
        )
        if isinstance(bsr, SparseArrays):
            down, across = backend.xp.indices((height, width), np.int32)
            rows = backend.entry_rows(indptr, blocks)[:, None, None] * height + down
            columns = indices[:, None, None] * width + across
            values = backend.adopt(bsr.data[:blocks], self.dtype)
            csr = backend.from_triplets(self.n, rows.ravel(), columns.ravel(), values.ravel())
        else:
            csr = self._from_compressed(backend, bsr.tocsr())
        return replace(csr, block_hint=height if height == width else None)

    def _pointers(self, backend: Backend, matrix: Any, lines: int) -> tuple[Array, int]:
        indptr = backend.adopt(matrix.indptr)
        if indptr.shape != (lines + 1,) or int(indptr[0]) != 0:
            raise InputError(f"{self.name}.indptr must start at 0 and have {lines + 1} entries")
        position = first_true(indptr[1:] < indptr[:-1])
        if position is not None:
            raise InputError(f"{self.name}.indptr decreases after position {position}")
        nnz = int(indptr[-1])
        if nnz > min(len(matrix.indices), len(matrix.data)):
            raise InputError(f"{self.name}.indptr ends at {nnz}, past its indices or its data")
        return indptr.astype(np.int32, copy=False), nnz

    def _indices(self, backend: Backend, given: Array, kind: str, size: int) -> Array:
        indices = backend.adopt(given)
        if len(indices) and (int(indices.min()) < 0 or int(indices.max()) >= size):
            position = first_true((indices < 0) | (indices >= size))
            raise InputError(
                f"stored entry {position} of {self.name} has the {kind} index {indices[position]}, "
                f"out of the range 0 to {size - 1}"
            )
        return indices.astype(np.int32, copy=False)


class CheckedMatrix(StoredMatrix):
    """One that has been checked, for another set-up. `home` is where the user keeps it."""

    name, _ignored = "A", None

    def __init__(self, csr: Csr, home: str) -> None:
        self._csr, self.home, self.rank_on_node, self.halo = csr, home, None, csr.halo
        self.n, self.dtype, self.entries_to_choose_by = csr.n, csr.dtype, csr.nnz

    def to_csr(self, backend: Backend) -> Csr:
        return self._csr.mapped(backend.adopt)

    def on_pattern(self, backend: Backend, pattern: Csr) -> Csr:
        require_same_shares(self.halo, pattern.halo)
        self._require_size_of(pattern)
        csr = self.to_csr(backend)
        renumbered = on_halo(backend, csr, pattern.halo) if pattern.halo else csr
        if _same_pattern(backend, renumbered, pattern):
            fitted = pattern.with_values(csr.values)
        else:
            fitted = self._fitted(backend, csr, renumbered.indices, pattern)
        return replace(fitted, found_hermitian=csr.found_hermitian)

    def __deepcopy__(self, _: object) -> "CheckedMatrix":
        return self  # nobody writes to it

    def __reduce__(self) -> tuple[Any, ...]:
        to_host = backends.get(backends.home_of(self._csr.values)).to_host
        return CheckedMatrix, (self._csr.mapped(to_host), self.home)


def _is_sorted_and_unique(backend: Backend, indptr: Array, indices: Array) -> bool:
    steps_back = backend.xp.zeros(len(indices) + 1, bool)
    steps_back[1:-1] = indices[1:] <= indices[:-1]
    steps_back[indptr] = False
    return first_true(steps_back) is None


def _same_pattern(backend: Backend, new: Any, old: Csr) -> bool:
    pairs = [(new.indptr, old.indptr), (new.indices, old.indices)]
    return all(mine.shape == theirs.shape for mine, theirs in pairs) and backend.are_equal(
        *((backend.adopt(mine), theirs) for mine, theirs in pairs)
    )


def require_same_shares(new: Halo | None, old: Halo | None) -> None:
    if new and old and not np.array_equal(new.bounds, old.bounds):
        raise InputError("update needs the rows shared out among the ranks as they were")


def describe_entry(name: str, csr: Csr, position: int) -> str:
    return f"{name}{global_numbers(csr, csr.row_of(position), int(csr.indices[position]))}"


def in_type(backend: Backend, name: str, csr: Csr, dtype: DType) -> Csr:
    """`csr` in the type to compute in, which may be narrower than its own."""
    with np.errstate(over="ignore"):
        converted = csr.astype(dtype)
    if not np.can_cast(csr.dtype, dtype):
        position = first_non_finite(backend, converted.values)
        if position is not None:
            entry = describe_entry(name, csr, position)
            raise InputError(f"{entry} is {csr.values[position]}, too large for {dtype}")
    return converted
