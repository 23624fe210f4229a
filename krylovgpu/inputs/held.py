"""Arrays and matrices among options, as copies, so that the options stay immutable and short."""

from typing import Any, Protocol

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import SharedMatrix
from krylovgpu.backends.shared.rows import from_global_columns
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, square_size
from krylovgpu.inputs.options import natural_type
from krylovgpu.inputs.vectors import as_array, copied

_MOST_SHOWN = 64  # numbers


class Matrix(Protocol):
    """In an annotation: a sparse or dense matrix, which configs give as a matrix file."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class _Held:
    """A small one is shown in full, and is equal to another with the same numbers."""

    shape: tuple[int, ...]

    def _numbers(self) -> Array:
        raise NotImplementedError

    def __repr__(self) -> str:
        if np.prod(self.shape, dtype=float) <= _MOST_SHOWN:
            return repr(self._numbers().tolist())
        return f"<{' × '.join(f'{size:,}' for size in self.shape)} array>"

    def __eq__(self, other: object) -> bool:
        is_shown = isinstance(other, _Held) and not repr(self).startswith("<")
        return self is other or (is_shown and repr(self) == repr(other))

    def __hash__(self) -> int:
        return hash(self.shape)


class HeldArray(_Held):
    """Real and finite, on the user's device."""

    def __init__(self, name: str, given: Any) -> None:
        self._array = array = copied(as_array(name, given))
        if natural_type(name, array.dtype).kind == "c" or not np.isfinite(array).all():
            raise InputError(f"{name} must hold real, finite numbers")
        self.shape = array.shape

    def on(self, backend: Backend) -> Array:
        return backend.adopt(self._array, np.dtype(np.float64))

    def _numbers(self) -> Array:
        return backends.get("cpu").adopt(self._array).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._numbers(), dtype)


class HeldMatrix(_Held):
    """Of any shape, on the user's device."""

    def __init__(self, name: str, given: Any) -> None:
        stored = _Rectangular(name, _own_rows(given) if isinstance(given, SharedMatrix) else given)
        backend, self.shape = backends.get(stored.home), stored.shape
        with backend.active():
            self._matrix = CheckedMatrix(stored.to_csr(backend).copy(), stored.home)

    def on(self, backend: Backend) -> Csr:
        return self._matrix.to_csr(backend)

    def shared_like(self, backend: Backend, like: Csr) -> Csr:
        """As `on`. It holds this rank's rows, if `like` is shared, and its columns are global."""
        if like.halo is None:
            return self.on(backend)
        rows = self.on(backends.get("cpu"))
        shared = from_global_columns(like.halo, rows.indptr, rows.indices, rows.values)
        return shared.mapped(backend.adopt)

    def in_scipy(self) -> Any:
        from scipy.sparse import csr_array

        csr = self.on(backends.get("cpu"))
        return csr_array((csr.values, csr.indices, csr.indptr), self.shape)

    def _numbers(self) -> Array:
        return self.in_scipy().toarray()


class _Rectangular(StoredMatrix):
    """It is read as the corner of a square one."""

    def _size(self, shape: tuple[int, ...]) -> int:
        if len(shape) != 2:
            raise InputError(f"{self.name} must be a matrix, but has shape {tuple(shape)}")
        return square_size(self.name, (max(shape),) * 2)

    def _if_canonical(self, backend: Backend) -> None:
        return None

    def to_csr(self, backend: Backend) -> Csr:
        square, (rows, columns) = super().to_csr(backend), self.shape
        return Csr(square.indptr[: rows + 1], square.indices, square.values, columns=columns)


def _own_rows(A: SharedMatrix) -> Any:
    from scipy.sparse import csr_array

    csr, halo = A._csr, A._csr.halo
    assert halo
    return csr_array((csr.values, halo.to_global(csr.indices), csr.indptr), (csr.n, halo.total))


def hold(options: object, name: str, kind: type[HeldArray | HeldMatrix]) -> None:
    """In the `__post_init__` of frozen options. Names and `None` stay as they are."""
    given = getattr(options, name)
    if not isinstance(given, kind | str | None):
        object.__setattr__(options, name, kind(name, given))


def is_sparse(given: Any) -> bool:
    return isinstance(given, HeldMatrix) or (hasattr(given, "tocsr") and len(given.shape) == 2)


def held(name: str, given: Any) -> Any:
    """A sparse matrix as a `HeldMatrix`; anything else as it is."""
    return HeldMatrix(name, given) if is_sparse(given) and not isinstance(given, _Held) else given
