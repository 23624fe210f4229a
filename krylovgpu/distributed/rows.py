"""One rank's rows: checked, and cut into the diagonal block and the rest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from krylovgpu import backends
from krylovgpu.backends.arrays import MAX_ENTRIES, Array, DType
from krylovgpu.errors import InputError
from krylovgpu.inputs.options import natural_type
from krylovgpu.inputs.vectors import first_true


class Outside(NamedTuple):
    """Entries in order, by local row and global column."""

    rows: Array
    columns: Array
    values: Array


def checked_rows(given: Any, name: str = "local_rows") -> tuple[sp.csr_array, str]:
    """As a SciPy matrix, which may share the user's arrays; and the device that they were on."""
    if not hasattr(given, "tocsr") or len(given.shape) != 2:
        raise InputError(
            f"{name} must be a SciPy or CuPy sparse matrix, with shape (0, n) on a rank that has "
            f"no rows, not {type(given).__name__}"
        )
    home, dtype = backends.home_of(given), natural_type(name, given.dtype)
    if max(given.shape[0], given.nnz) >= MAX_ENTRIES:
        raise InputError(f"one rank takes fewer than {MAX_ENTRIES:,} rows and entries; add ranks")
    rows = (given if home == "cpu" else given.get()).tocsr()
    try:
        rows = sp.csr_array((rows.data, rows.indices, rows.indptr), rows.shape, dtype)
        rows.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is not a valid CSR matrix: {error}") from error
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows, home


def split(matrix: sp.csr_array, own: range, dtype: DType) -> tuple[sp.csr_array, Outside]:
    indptr, columns, values = matrix.indptr, matrix.indices, matrix.data.astype(dtype, copy=False)
    if (position := first_true(~np.isfinite(values))) is not None:
        row = own.start + int(np.searchsorted(indptr, position, "right")) - 1
        raise InputError(f"A[{row}, {columns[position]}] is {values[position]}; it must be finite")
    inside = (columns >= own.start) & (columns < own.stop)
    positions = np.flatnonzero(~inside)
    rows = np.searchsorted(indptr, positions, "right") - 1
    local = (columns[inside] - (own.start if len(columns) else 0)).astype(np.int32, copy=False)
    pointers = (indptr - np.searchsorted(positions, indptr)).astype(np.int32)
    block = sp.csr_array((values[inside], local, pointers), (len(own), len(own)))
    return block, Outside(rows, columns[positions].astype(np.int64), values[positions])
