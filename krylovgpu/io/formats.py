"""Telling a file's format from its first bytes."""

from collections.abc import Callable

from krylovgpu.io import archive, harwell_boeing, matlab, matrix_market, numpy_files, petsc
from krylovgpu.io.faults import FormatError
from krylovgpu.io.plain_text import read_plain_text
from krylovgpu.io.source import Arrays, Source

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
    (b"\x89HDF",): "this is an HDF5 file, which is not read; save it as .mat (-v7) or .npz",
    (b"# Created by Octave",): "this is Octave's text format; save it with save -v7",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "only gzip compression is read; unpack it first",
}


def read_arrays(source: Source, plain_text: bool = False) -> Arrays:
    """Read all that a file holds. With `plain_text`, bare numbers are a format too."""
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
    if plain_text and b"\0" not in head:
        return read_plain_text(source)
    raise FormatError(
        "the file is truncated, or in none of the formats that are read: Matrix Market (which "
        f"begins with a line such as {matrix_market.EXAMPLE_BANNER}), Harwell-Boeing, "
        "Rutherford-Boeing, .tar.gz, .mat, .npz, .npy, PETSc binary and, for vectors, plain text. "
        "Text must be saved as ASCII or UTF-8"
    )


def _read_member(source: Source) -> Arrays:
    if archive.recognises(source.stream.read(_HEAD_BYTES)):
        raise FormatError("an archive within an archive is not read")
    source.stream.seek(0)
    return read_arrays(source)
