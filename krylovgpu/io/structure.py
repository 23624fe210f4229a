"""Checks of compressed rows or columns, which SciPy's compiled routines follow blindly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError


def check_pointers(pointers: NDArray[Any], entries: int, axis: str, first: int = 0) -> None:
    """Refuse pointers that do not rise from `first` to the end of the entries."""
    if pointers[0] != first or pointers[-1] != first + entries:
        raise FormatError(
            f"the {axis} pointers run from {int(pointers[0]):,} to {int(pointers[-1]):,}, but "
            f"with {entries:,} entries they must run from {first} to {first + entries:,}"
        )
    if (falls := np.flatnonzero(pointers[1:] < pointers[:-1])).size:
        raise FormatError(f"{axis} {falls[0] + first:,} ends before it begins")


def check_indices(indices: NDArray[Any], size: int, axis: str, first: int = 0) -> None:
    """Refuse indices outside an axis of `size` positions, which are counted from `first`."""
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not first <= index < first + size:
            raise FormatError(
                f"the {axis} index {int(index):,} is out of range: there are {size:,} {axis}s, "
                f"and indices start at {first}"
            )


def check_structure(matrix: Any) -> None:
    """Check a CSR, CSC or BSR array that one of SciPy's readers has made."""
    if matrix.format == "csc":
        outer, inner, size = "column", "row", matrix.shape[0]
    elif matrix.format == "csr":
        outer, inner, size = "row", "column", matrix.shape[-1]
    else:
        if any(np.remainder(matrix.shape, matrix.blocksize)):
            raise FormatError(f"blocks of {matrix.blocksize} do not fill a shape of {matrix.shape}")
        outer, inner, size = "block row", "block column", matrix.shape[1] // matrix.blocksize[1]
    check_pointers(matrix.indptr, matrix.indices.size, outer)
    check_indices(matrix.indices, size, inner)
