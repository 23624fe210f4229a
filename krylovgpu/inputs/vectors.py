"""Right-hand sides and starting guesses, and the way back for solutions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, InputError
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.foreign.library import Library
from krylovgpu.inputs.options import natural_type


def as_array(name: str, given: Any) -> Array:
    """A NumPy or CuPy array, wherever `given` is."""
    if type(given) is np.ndarray:
        return given
    if hasattr(given, "toarray"):
        return given.toarray()
    if library := library_of(given.__class__):
        return library.dense(name, given)
    if backends.home_of(given) != "cpu":
        return given
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked entries; fill them first")
    try:
        return np.asarray(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error


def copied(array: Array) -> Array:
    """A finished copy, after which the owner of `array` may reuse it on any stream."""
    with backends.get(backends.home_of(array)).active():
        return array.copy()


def first_non_finite(backend: Backend, array: Array) -> int | None:
    """For a contiguous array of a value type."""
    return None if backend.finite_test()(array) else int(backend.xp.isfinite(array).argmin())


def power_of_two_near(size: float) -> float:
    """A unit by which vectors of that size can be divided without rounding."""
    return 2.0 ** min(max(math.frexp(size)[1], -1022), 1023)


@dataclass(frozen=True)
class Vectors:
    """One vector or the columns of a block, as the user gave them."""

    name: str
    array: Array
    dtype: DType
    library: Library | None = None  # unless it is NumPy or CuPy
    original: Any = None  # that library's object, of which `array` is a view

    @classmethod
    def checked(cls, name: str, given: Any, n: int) -> "Vectors":
        # The shape comes first: a large sparse matrix passed by mistake must not be made dense.
        library = library_of(given.__class__)
        is_sparse = library.is_sparse(given) if library else hasattr(given, "toarray")
        if is_sparse and given.shape == (n, n) and n > 1:
            raise InputError(f"{name} is a sparse matrix of the size of A; pass a dense array")
        array = as_array(name, given)
        dtype = natural_type(name, array.dtype)
        if array.ndim not in (1, 2) or array.shape[0] != n or array.shape[1:] == (0,):
            raise InputError(
                f"{name} has shape {array.shape}, but the matrix has {n} rows: "
                f"it must be ({n},) or ({n}, k)"
            )
        return cls(name, array, dtype, library, given)

    @property
    def count(self) -> int:
        return self.array.shape[1] if self.array.ndim == 2 else 1

    def columns(self, backend: Backend, dtype: DType) -> Array:
        """Each column as a contiguous row on `backend`, perhaps in the user's own memory."""
        return backend.adopt(self.array.T, dtype).reshape(self.count, len(self.array))

    def finite_columns(self, backend: Backend, dtype: DType) -> Array:
        with np.errstate(over="ignore"):
            columns = self.columns(backend, dtype)
        position = first_non_finite(backend, columns)
        if position is not None:
            column, row = divmod(position, len(self.array))
            index = (row, column)[: self.array.ndim]
            entry = f"{self.name}{[FIRST_ROW.get() + row, *index[1:]]} is {self.array[index]}"
            raise InputError(f"{entry}; it must be finite, and within the range of {dtype}")
        return columns

    def like(self, backend: Backend, columns: Array) -> Array:
        """Rows on `backend` as an array of the user's library and shape."""
        columns = backends.deliver(backend, columns, backends.home_of(self.array))
        return self._in_library(columns.T.reshape(self.array.shape))

    def deliver(self, backend: Backend, array: Array) -> Array:
        """An array of `backend` in the user's library, on the user's device."""
        return self._in_library(backends.deliver(backend, array, backends.home_of(self.array)))

    def can_return(self, dtype: DType) -> bool:
        return self.library is None or self.library.holds(dtype)

    def require_type(self, dtype: DType) -> None:
        """Refuse to go on if the user's library would cut an answer of that type down."""
        if not self.can_return(dtype):
            raise InputError(
                f"the answer is in {dtype}, which JAX, the library of {self.name}, would cut down "
                'to single precision. Call jax.config.update("jax_enable_x64", True) at start-up, '
                f"or give both the matrix and {self.name} in single precision."
            )

    def _in_library(self, array: Array) -> Any:
        if self.library is None:
            return array
        self.require_type(array.dtype)
        with backends.get(backends.home_of(array)).active():
            return self.library.copy_of(array, self.original)
