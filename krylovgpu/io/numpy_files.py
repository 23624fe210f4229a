"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Nothing is unpickled."""

import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy.sparse import load_npz

from krylovgpu.io.faults import FormatError, blaming_the_file
from krylovgpu.io.limits import check_capacity, check_memory
from krylovgpu.io.source import BEST_DEFLATE_RATIO, Arrays, Source
from krylovgpu.io.structure import check_structure

_INDEX_ARRAYS = {"indices", "indptr", "row", "col", "coords", "offsets", "shape"}
_NUMERIC_KINDS = "biufc"


def recognises_npy(head: bytes) -> bool:
    """Say whether a file that begins with `head` is one NumPy array."""
    return head.startswith(npy.MAGIC_PREFIX)


def recognises_npz(head: bytes) -> bool:
    """Say whether a file that begins with `head` is a zip archive."""
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_npy(source: Source) -> Arrays:
    """Read a file of `numpy.save`."""
    with blaming_the_file(".npy file"):
        _check_header(source.stream, source.size())
        source.stream.seek(0)
        return {"": _usable(np.load(source.stream, allow_pickle=False))}


def read_npz(source: Source) -> Arrays:
    """Read a file of `scipy.sparse.save_npz` or `numpy.savez`."""
    with blaming_the_file(".npz file or zip archive"):
        types = _check_members(source)
        source.stream.seek(0)
        if {"format", "data", "shape"} <= types.keys():
            return {"": _read_sparse(source.stream, types)}
        with np.load(source.stream, allow_pickle=False) as stored:
            numeric = {name: stored[name] for name in types if types[name].kind in _NUMERIC_KINDS}
    if arrays := {name: array for name, array in numeric.items() if array.ndim in (1, 2)}:
        return arrays
    raise FormatError("the zip archive holds no NumPy array of numbers in one or two dimensions")


def _check_members(source: Source) -> dict[str, np.dtype[Any]]:
    most = source.size() * BEST_DEFLATE_RATIO
    types = {}
    with zipfile.ZipFile(source.stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members and (names := archive.namelist()):
            raise FormatError(
                "this is an Excel or OpenDocument workbook; save the sheet as CSV"
                if "content.xml" in names or any(name.startswith("xl/") for name in names)
                else "this is a zip archive, but not NumPy's .npz; unpack it, and name one file"
            )
        total = sum(member.file_size for member in members)
        check_capacity(f"{total:,} bytes", total, most)
        check_memory("its content", total)
        for member in members:
            with archive.open(member) as stream:
                types[member.filename.removesuffix(".npy")] = _check_header(
                    stream, member.file_size
                )
    return types


def _check_header(stream: IO[bytes], size: int) -> np.dtype[Any]:
    # NumPy allocates whatever a header announces, and ignores what follows the array.
    short = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise FormatError(
            "the file holds pickled Python objects, which are never loaded, as they can run code; "
            "save a sparse matrix with scipy.sparse.save_npz"
        )
    claim, needed = f"an array of shape {shape}", math.prod(shape) * dtype.itemsize
    check_capacity(claim, needed, size - stream.tell())
    check_memory(claim, needed)
    if needed < size - stream.tell():
        raise FormatError(f"the file holds more than {claim}, which its header announces")
    return dtype


def _read_sparse(stream: IO[bytes], types: dict[str, np.dtype[Any]]) -> Any:
    # SciPy would cut fractions off indices, and wrap offsets around.
    for name in sorted(_INDEX_ARRAYS & types.keys()):
        if types[name].kind not in "iu":
            raise FormatError(f"its array '{name}' holds {types[name]}, not whole numbers")
    if "offsets" in types:
        with np.load(stream, allow_pickle=False) as stored:
            if (abs(stored["offsets"].astype(float)) > stored["shape"].max()).any():
                raise FormatError("a diagonal's offset is out of range")
        stream.seek(0)
    matrix = _usable(load_npz(stream))
    if matrix.format in ("csr", "csc", "bsr"):
        check_structure(matrix)
    return matrix


def _usable(array: Any) -> Any:
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise FormatError(f"the array holds {array.dtype}, not numbers")
    if array.ndim not in (1, 2):
        raise FormatError(f"the array has {array.ndim} dimensions, not one or two")
    return array
