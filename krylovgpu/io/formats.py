"""Telling a file's format from its first bytes."""

from collections.abc import Callable
from typing import Literal

from krylovgpu.io import archive, harwell_boeing, matlab, matrix_market, numpy_files, petsc
from krylovgpu.io.faults import FormatError
from krylovgpu.io.source import Arrays, Source
from krylovgpu.io.text import triplets, vectors

_HEAD_BYTES = 4096
_READERS: list[tuple[Callable[[bytes], bool], Callable[[Source], Arrays]]] = [
    (archive.recognises, lambda source: archive.read(source, _read_member)),
    (numpy_files.recognises_npy, numpy_files.read_npy),
    (numpy_files.recognises_npz, numpy_files.read_npz),
    (petsc.recognises, petsc.read),
    (matrix_market.recognises, matrix_market.read),
    (harwell_boeing.recognises, harwell_boeing.read),
    (matlab.recognises, matlab.read),
]
_OTHER_FORMATS = {
    (b"\x89HDF",): "of HDF5 files, only MATLAB's are read; save it as .mat or .npz",
    (b"# Created by Octave",): "this is Octave's text format; save it in MATLAB's, version 7",
    (b"\xd0\xcf\x11\xe0",): "this is an Office file, such as Excel's .xls; save the sheet as CSV",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "only gzip compression is read; unpack it first",
}


def read_arrays(source: Source, text_as: Literal["triplets", "vectors"] | None = None) -> Arrays:
    """Read all that a file holds. Bare text does not say what it holds, so the caller does."""
    head = source.stream.read(_HEAD_BYTES)
    source.stream.seek(0)
    if len(head) < _HEAD_BYTES and not head.strip():
        raise FormatError("the file is empty")
    for recognises, read in _READERS:
        if recognises(head):
            return read(source)
    for marks, cause in _OTHER_FORMATS.items():
        if head.startswith(marks):
            raise FormatError(cause)
    if text_as == "vectors" and b"\0" not in head:
        return vectors.read(source)
    if text_as == "triplets" and b"\0" not in head and triplets.recognises(head):
        return triplets.read(source)
    raise FormatError(
        "the file is truncated, or in none of the formats that are read: Matrix Market (which "
        f"begins with a line such as {matrix_market.EXAMPLE_BANNER}), Harwell-Boeing, "
        "Rutherford-Boeing, .tar.gz, .mat, .npz, .npy, PETSc binary, and numbers as plain text. "
        "Text must be saved as ASCII or UTF-8"
    )


def _read_member(source: Source) -> Arrays:
    if archive.recognises(source.stream.read(_HEAD_BYTES)):
        raise FormatError("an archive within an archive is not read")
    source.stream.seek(0)
    return read_arrays(source)
