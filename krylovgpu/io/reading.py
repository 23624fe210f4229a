"""The public readers: from a path to a matrix, vectors or both."""

import os
from typing import Any, NamedTuple

from numpy.typing import NDArray
from scipy.sparse import csr_array

from krylovgpu.io.canonical import as_matrix, as_vectors
from krylovgpu.io.faults import FormatError
from krylovgpu.io.formats import read_arrays
from krylovgpu.io.selection import select_matrix, select_right_hand_side, select_vectors
from krylovgpu.io.source import open_source


class System(NamedTuple):
    """A file's matrix, and its own right-hand side or None.

    Attributes
    ----------
    A : scipy.sparse.csr_array
        The matrix.
    b : numpy.ndarray or None
        The right-hand side.
    """

    A: csr_array
    b: NDArray[Any] | None


def read_matrix(path: str | os.PathLike[str]) -> csr_array:
    r"""Read a matrix from a file, plain or compressed with gzip.

    Parameters
    ----------
    path : str or path-like
        A Matrix Market, Harwell-Boeing, Rutherford-Boeing, MATLAB, ``.npz``, ``.npy`` or PETSc
        binary file, a ``.tar.gz`` of the SuiteSparse collection, or ``row,col,value`` triplets as
        text. Its content tells which.

    Returns
    -------
    scipy.sparse.csr_array
        The whole matrix, in float64 or complex128, with sorted 32-bit indices. Duplicates are
        summed, the zeros of a sparse file stay stored, and a pattern holds ones.

    Raises
    ------
    InputError
        If the file cannot be read, is in another format, is faulty or ambiguous, or is too
        large. The message names the file, the cause and, where there is one, the line.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1.5D+00\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "small.mtx")
    ...     _ = path.write_text(text)
    ...     read_matrix(path).toarray()
    array([[ 4. , -1.5],
           [-1.5,  0. ]])
    """
    with open_source(path) as source:
        return as_matrix(select_matrix(read_arrays(source, "triplets")))


def read_vector(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read one vector or several; from a file that holds a system, its right-hand side.

    Parameters
    ----------
    path : str or path-like
        A file in any format of `read_matrix`. Plain text holds a column for each vector.

    Returns
    -------
    numpy.ndarray
        In float64 or complex128: shape (n,) for one column or one row, and (n, k) for several.

    Raises
    ------
    InputError
        As `read_matrix` does, and if the file holds only a matrix.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "b.csv")
    ...     _ = path.write_text("1.5, -2, 3e2")
    ...     read_vector(path)
    array([  1.5,  -2. , 300. ])
    """
    with open_source(path) as source:
        return as_vectors(select_vectors(read_arrays(source, "vectors")))


def read_system(path: str | os.PathLike[str]) -> System:
    """Read a matrix together with the right-hand side that its file holds.

    Parameters
    ----------
    path : str or path-like
        A file in any format of `read_matrix`.

    Returns
    -------
    System
        `A` as `read_matrix` gives it, and `b` as `read_vector` does, or None if there is none.

    Raises
    ------
    InputError
        As `read_matrix` does, and if the right-hand side does not fit the matrix.
    """
    with open_source(path) as source:
        arrays = read_arrays(source, "triplets")
        A, stored = as_matrix(select_matrix(arrays)), select_right_hand_side(arrays)
        if stored is None:
            return System(A, None)
        try:
            b = as_vectors(stored)
        except FormatError as error:
            raise FormatError(
                f"in the right-hand side, {error}; read_matrix reads the matrix alone"
            ) from None
        if len(b) != A.shape[0]:
            raise FormatError(
                f"the matrix has {A.shape[0]:,} rows, but its right-hand side has {len(b):,}"
            )
        return System(A, b)
