"""A check of a version 4 MAT-file, in which each variable is five integers, a name and values."""

import struct
from typing import IO

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_capacity, check_memory

_HEADER_BYTES = 20
_LONGEST_NAME = 256
# A type's four decimal digits are the byte order, a zero, the precision, and full, text or sparse.
_ITEMSIZES = {
    order: {
        thousands + 10 * precision + storage: itemsize
        for precision, itemsize in enumerate([8, 4, 4, 2, 2, 1])
        for storage in range(3)
    }
    for order, thousands in [("<", 0), (">", 1000)]
}
_TEXT, _SPARSE = 1, 2


def byte_order(head: bytes) -> str | None:
    """The byte order in which `head` begins a variable, if there is one: there is no other mark."""
    if len(head) >= _HEADER_BYTES:
        for order, itemsizes in _ITEMSIZES.items():
            kind, _, _, imaginary, name_size = struct.unpack_from(f"{order}5I", head)
            if kind in itemsizes and imaginary <= 1 and 1 < name_size <= _LONGEST_NAME:
                return order
    return None


def check_variables(stream: IO[bytes], size: int, order: str) -> list[str]:
    """Check that the variables fill the file's `size` exactly, and name the numeric ones."""
    names, position = [], 0
    check_memory("its content", size)
    while position < size:
        stream.seek(position)
        if byte_order(header := stream.read(_HEADER_BYTES)) != order:
            raise FormatError(f"the MATLAB file is truncated or damaged at byte {position:,}")
        kind, rows, columns, imaginary, name_size = struct.unpack(f"{order}5I", header)
        parts = 2 if imaginary and kind % 10 != _SPARSE else 1
        position += _HEADER_BYTES + name_size + parts * rows * columns * _ITEMSIZES[order][kind]
        check_capacity(f"an array of {rows:,} × {columns:,}", position, size)
        if kind % 10 != _TEXT:
            names.append(stream.read(name_size).strip(b"\0").decode("latin-1"))
    return names
