"""The banner and the size line of a Matrix Market file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from krylovgpu.io.faults import FormatError, quoted
from krylovgpu.io.limits import check_capacity, check_size
from krylovgpu.io.symmetry import check_symmetry

_VALUE_COLUMNS = {
    "real": 1,
    "double": 1,
    "integer": 1,
    "unsigned-integer": 1,
    "complex": 2,
    "pattern": 0,
}
_BANNER_WORDS = {
    "object": ("matrix", "vector"),
    "layout": ("coordinate", "array"),
    "field": tuple(_VALUE_COLUMNS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
EXAMPLE_BANNER = "'%%MatrixMarket matrix coordinate real general'"
_MARK = re.compile(r"\s*%%?\s*matrixmarket\b", re.IGNORECASE)
_LONGEST_BANNER = 1024


@dataclass(frozen=True)
class Header:
    """What a file says of itself; `entries` counts lines of data, which follow `size_line`."""

    is_vector: bool
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    size_line: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(complex if self.field == "complex" else float)

    @property
    def index_columns(self) -> int:
        return 0 if self.layout == "array" else 1 if self.is_vector else 2

    @property
    def value_columns(self) -> int:
        return _VALUE_COLUMNS[self.field]

    @property
    def columns(self) -> int:
        return self.index_columns + self.value_columns


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` has a Matrix Market banner, in whatever line."""
    return any(map(_MARK.match, head.decode("utf-8-sig", "replace").splitlines()))


def data_lines(lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that is neither blank nor a comment."""
    for number, line in enumerate(lines, first_line):
        if words := line.partition("%")[0].split():
            yield number, words


def read_header(text: TextIO, capacity: int) -> Header:
    """Read up to the size line, and refuse sizes that `capacity` bytes or memory cannot hold."""
    line, (kind, layout, field, symmetry) = _read_banner(text)
    line, words = next(data_lines(iter(text.readline, ""), line + 1), (line, []))
    if not words:
        raise FormatError("the file ends before its size line")
    is_vector = kind == "vector"
    names = ["rows"] + ["columns"] * (not is_vector) + ["entries"] * (layout == "coordinate")
    # Lis gives only the length of a vector, and lists every entry.
    if is_vector and layout == "coordinate" and len(words) == 1:
        words *= 2
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,99}", w) for w in words):
        raise FormatError(
            f"the size line of the {layout} layout holds {len(names)} whole numbers "
            f"({', '.join(names)}), not {quoted(' '.join(words))}",
            line,
        )
    sizes = dict(zip(names, map(int, words), strict=True))
    rows, columns = sizes["rows"], sizes.get("columns", 1)
    check_symmetry(symmetry, (rows, columns), field == "pattern", line)
    entries = sizes.get("entries", _array_entries(rows, columns, symmetry))
    header = Header(is_vector, layout, field, symmetry, (rows, columns), entries, line)
    # Each number takes a digit and a separator at least.
    check_capacity(f"{entries:,} entries", 2 * header.columns * entries, capacity, line)
    check_size(header.shape, entries, header.dtype.itemsize, line)
    return header


def _read_banner(text: TextIO) -> tuple[int, list[str]]:
    line = 1
    while (banner := text.readline(_LONGEST_BANNER)).isspace():
        line += 1
    if not (mark := _MARK.match(banner)):
        raise FormatError(f"the Matrix Market banner must come first, not {quoted(banner)}", line)
    words = banner[mark.end() :].partition("%")[0].lower().split()
    if len(words) != len(_BANNER_WORDS):
        raise FormatError(f"expected a banner like {EXAMPLE_BANNER}, not {quoted(banner)}", line)
    for word, (role, choices) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word not in choices:
            raise FormatError(f"unknown {role} {quoted(word)}; use {', '.join(choices)}", line)
    if words[1:3] == ["array", "pattern"]:
        raise FormatError("a pattern has no values: it cannot be an array", line)
    return line, words


def _array_entries(rows: int, columns: int, symmetry: str) -> int:
    if symmetry == "general":
        return rows * columns
    return rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
