"""One rank's rows: their checks."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from krylovgpu import backends
from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import MAX_ENTRIES
from krylovgpu.errors import InputError
from krylovgpu.inputs.options import natural_type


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


def require_finite(rows: sp.csr_array, first: int) -> None:
    if (position := first_true(~np.isfinite(rows.data))) is not None:
        row = first + int(np.searchsorted(rows.indptr, position, "right")) - 1
        entry = f"A[{row}, {rows.indices[position]}]"
        raise InputError(f"{entry} is {rows.data[position]}; it must be finite")
