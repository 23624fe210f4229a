"""From an array as a file stores it to the form that callers get."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_memory, check_size


def as_matrix(array: Any) -> csr_array:
    """CSR in double precision, with finite values and sorted, unique, 32-bit indices."""
    entries = array.nnz if issparse(array) else int(np.count_nonzero(array))
    check_size(array.shape, entries, _double(array).itemsize)
    # Widened first, so that duplicates are not summed in a narrow type.
    array = _widened(array)
    # A new object would forget that its indices are known to be sorted.
    matrix = array if isinstance(array, csr_array) else csr_array(array)
    matrix.sum_duplicates()
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    if not (finite := np.isfinite(matrix.data)).all():
        entry = finite.argmin()
        row, column = np.searchsorted(matrix.indptr, entry, "right"), matrix.indices[entry] + 1
        raise FormatError(
            f"entry ({row}, {column}), counted from 1, is {matrix.data[entry]}, not a finite number"
        )
    return matrix


def as_vectors(array: Any) -> NDArray[Any]:
    """Finite values in double precision: shape (n,) for one row or column, else (n, k)."""
    size = math.prod(array.shape)
    if not size:
        raise FormatError("the vector is empty")
    check_memory(f"a dense array of shape {array.shape}", size * _double(array).itemsize)
    array = _widened(array)
    dense = np.ascontiguousarray(array.toarray() if issparse(array) else array)
    if not np.isfinite(array.data if issparse(array) else dense).all():
        position = np.isfinite(dense).argmin()
        raise FormatError(
            f"value {position + 1:,}, counted from 1, is {dense.flat[position]}, "
            "not a finite number"
        )
    return dense.ravel() if 1 in dense.shape else dense


def _double(array: Any) -> np.dtype[Any]:
    return np.dtype(complex if array.dtype.kind == "c" else float)


def _widened(array: Any) -> Any:
    # A value that overflows, or a signalling NaN, is refused as not finite afterwards.
    with np.errstate(all="ignore"):
        if not issparse(array):
            return array.astype(_double(array), copy=False)
        array.data = array.data.astype(_double(array), copy=False)
    return array
