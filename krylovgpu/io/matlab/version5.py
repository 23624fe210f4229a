"""A check of the nested elements of a MAT-file of version 5, 6 or 7.

SciPy allocates whatever an element announces, and crashes on one of a type that it does not expect.
"""

import math
import struct
import zlib
from collections.abc import Container
from io import BufferedReader, RawIOBase
from typing import IO, Any

from krylovgpu.io.faults import FormatError
from krylovgpu.io.limits import check_capacity, check_memory
from krylovgpu.io.source import BEST_DEFLATE_RATIO

BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}

# Types of elements.
_INTEGERS = {1, 2, 3, 4, 5, 6, 12, 13}
_NUMBERS, _UNICODE = _INTEGERS | {7, 9}, {16, 17, 18}
_ARRAY, _COMPRESSED = 14, 15
# Classes of arrays.
_CELL, _STRUCT, _OBJECT, _CHARACTERS, _SPARSE, _OPAQUE = 1, 2, 3, 4, 5, 17
_DENSE = range(6, 16)
_COMPLEX_FLAG = 0x800

_HEADER_BYTES, _TAG_BYTES = 128, 8
_CHUNK_BYTES = 1 << 16
_LONGEST_LABEL = 1 << 20


def check_variables(stream: IO[bytes], size: int, order: str) -> list[str]:
    """Check the numeric variables and `Problem`, and name them. SciPy must skip all others."""
    names, position, memory = [], _HEADER_BYTES, 0
    while position < size:
        stream.seek(position)
        elements = _Elements(stream, order)
        kind, length = elements.tag()
        position += _TAG_BYTES + length
        check_capacity(f"a variable of {length:,} bytes", position, size)
        if kind == _COMPRESSED:
            most = length * BEST_DEFLATE_RATIO
            elements = _Elements(BufferedReader(_Inflated(stream, length)), order)
            kind, length = elements.tag()
            check_capacity(f"a variable of {length:,} bytes", length, most)
        _expect(kind == _ARRAY and length > 0, "a variable is not an array")
        end = elements.position + length
        flags, count, name = elements.array_header()
        array_class = flags & 0xFF
        # A variable without a name is MATLAB's own workspace.
        if name and (array_class in (*_DENSE, _SPARSE) or name == "Problem"):
            check_memory("its content", memory := memory + length)
            elements.check_array_body(flags, count, end)
            names.append(name)
    return names


def _expect(condition: bool, fault: str) -> None:
    if not condition:
        raise FormatError(f"the MATLAB file is truncated or damaged: {fault}")


class _Inflated(RawIOBase):
    """The content of a compressed element, a piece at a time."""

    def __init__(self, stream: IO[bytes], length: int) -> None:
        self._stream, self._left, self._inflater = stream, length, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if not (packed := self._inflater.unconsumed_tail):
                packed = self._stream.read(min(self._left, _CHUNK_BYTES))
                self._left -= len(packed)
            piece = self._inflater.decompress(packed, len(buffer))
            if piece or not packed or self._inflater.eof:
                buffer[: len(piece)] = piece
                return len(piece)


class _Elements:
    """Walks through one variable, and keeps none of its values."""

    def __init__(self, stream: IO[bytes], order: str) -> None:
        self._stream, self._order = stream, order
        self.position = 0

    def tag(self) -> tuple[int, int]:
        """Read the type and the length of an element that cannot be in the short form."""
        return struct.unpack(f"{self._order}2I", self._read(_TAG_BYTES))

    def array_header(self) -> tuple[int, int, str]:
        """Read an array's flags, its number of elements and its name."""
        flags = self._integers()
        _expect(len(flags) == 2, "an array has no flags")
        if flags[0] & 0xFF == _OPAQUE:
            return flags[0], 0, ""
        shape = self._integers()
        _expect(0 < len(shape) <= 32 and min(shape) >= 0, "an array has no valid shape")
        return flags[0], math.prod(shape), self._label().decode("latin-1")

    def check_array_body(self, flags: int, count: int, end: int) -> None:
        """Check that the rest of an array is just what SciPy expects, and that it ends at `end`."""
        array_class, parts = flags & 0xFF, 2 if flags & _COMPLEX_FLAG else 1
        claim = f"an array of {count:,} values"
        if array_class == _SPARSE:
            for kinds in [_INTEGERS, _INTEGERS] + [_NUMBERS] * parts:
                self._skip_element(kinds, end)
        elif array_class in _DENSE:
            for _ in range(parts):
                check_capacity(claim, count, self._skip_element(_NUMBERS, end))
        elif array_class == _CHARACTERS:
            # MATLAB may store nothing of a few blanks.
            stored = self._skip_element(_NUMBERS | _UNICODE, end)
            check_capacity(claim, count, stored or _LONGEST_LABEL)
        elif array_class in (_CELL, _STRUCT, _OBJECT):
            members = count if array_class == _CELL else count * self._count_fields(array_class)
            check_capacity(claim, max(count, members * _TAG_BYTES), end)
            for _ in range(members):
                self._check_member(end)
        else:
            raise FormatError("Problem holds a MATLAB object or function; save A and b without it")
        _expect(self.position == end, "an array does not end where its header says")

    def _count_fields(self, array_class: int) -> int:
        if array_class == _OBJECT:
            self._label()
        name_length = self._integers()
        _expect(len(name_length) == 1 and name_length[0] > 0, "a struct has no field names")
        return len(self._label()) // name_length[0]

    def _check_member(self, end: int) -> None:
        kind, length = self.tag()
        _expect(kind == _ARRAY and self.position + length <= end, "a field is not an array")
        if length:
            end = self.position + length
            self.check_array_body(*self.array_header()[:2], end)

    def _element(self) -> tuple[int, int, int]:
        # Up to four bytes of data may share the tag's eight.
        (word,) = struct.unpack(f"{self._order}I", self._read(4))
        if word >> 16:
            _expect(word >> 16 <= 4, "a short element is too long")
            return word & 0xFFFF, word >> 16, 4
        (length,) = struct.unpack(f"{self._order}I", self._read(4))
        return word, length, length + -length % 8

    def _skip_element(self, kinds: Container[int], end: int) -> int:
        kind, length, padded = self._element()
        _expect(kind in kinds, f"an element has the unexpected type {kind}")
        check_capacity(f"an element of {length:,} bytes", self.position + padded, end)
        for done in range(0, padded, _CHUNK_BYTES):
            self._read(min(padded - done, _CHUNK_BYTES))
        return length

    def _label(self) -> bytes:
        _, length, padded = self._element()
        _expect(length <= _LONGEST_LABEL, "an array's header is too long")
        return self._read(padded)[:length]

    def _integers(self) -> tuple[int, ...]:
        data = self._label()
        return struct.unpack(f"{self._order}{len(data) // 4}i", data)

    def _read(self, count: int) -> bytes:
        data = self._stream.read(count)
        _expect(len(data) == count, "a variable ends too soon")
        self.position += count
        return data
