"""What the rest of `inputs` needs from another array library."""

from dataclasses import dataclass
from typing import Any, Protocol

from krylovgpu.backends.arrays import Array, DType


@dataclass(frozen=True)
class SparseArrays:
    """Views of a sparse matrix under SciPy's names, not yet checked.

    SciPy's and CuPy's own classes would copy the indices, or cut them to 32 bits unchecked.
    """

    format: str
    shape: tuple[int, ...]
    data: Array
    indptr: Array = None
    indices: Array = None
    row: Array = None
    col: Array = None

    @property
    def dtype(self) -> DType:
        return self.data.dtype


class Library(Protocol):
    def is_sparse(self, given: Any) -> bool: ...

    def dense(self, name: str, given: Any) -> Array:
        """As a NumPy or CuPy array on the same device; the same memory where the type allows."""

    def sparse(self, name: str, given: Any) -> SparseArrays: ...

    def holds(self, dtype: DType) -> bool:
        """Whether the library has that value type at present."""

    def copy_of(self, array: Array, like: Any) -> Any:
        """A finished copy, in the library's own memory, of an array on the device of `like`.

        Lending our memory would not do: when the user dropped the array, CuPy's pool would give
        it out again while work queued on the library's streams had yet to read it.
        """
