"""The banner and the size line of a Matrix Market file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from krylovgpu.io.files import FormatError, quoted
from krylovgpu.io.limits import check_size

_VALUE_COLUMNS = {
    "real": 1,
    "double": 1,
    "integer": 1,
    "unsigned-integer": 1,
    "complex": 2,
    "pattern": 0,
}
_BANNER_WORDS = {
    "object": ("matrix",),
    "layout": ("coordinate", "array"),
    "field": tuple(_VALUE_COLUMNS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_EXAMPLE_BANNER = "'%%MatrixMarket matrix coordinate real general'"
# A file of another format may have no line ends at all.
_LONGEST_BANNER = 1024


@dataclass(frozen=True)
class Header:
    """What a file says of itself; `entries` counts lines of data, which follow `size_line`."""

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
        return 2 if self.layout == "coordinate" else 0

    @property
    def value_columns(self) -> int:
        return _VALUE_COLUMNS[self.field]

    @property
    def columns(self) -> int:
        return self.index_columns + self.value_columns


def data_lines(lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that is neither blank nor a comment."""
    for number, line in enumerate(lines, first_line):
        if words := line.partition("%")[0].split():
            yield number, words


def read_header(text: TextIO, capacity: float) -> Header:
    """Read up to the size line, and refuse sizes that `capacity` bytes or memory cannot hold."""
    line, layout, field, symmetry = _read_banner(text)
    line, words = next(data_lines(iter(text.readline, ""), line + 1), (line, []))
    if not words:
        raise FormatError("the file ends before its size line")
    names = ["rows", "columns", "entries"] if layout == "coordinate" else ["rows", "columns"]
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,99}", w) for w in words):
        raise FormatError(
            f"the size line of the {layout} layout holds {len(names)} whole numbers "
            f"({', '.join(names)}), not {quoted(' '.join(words))}",
            line,
        )
    rows, columns, *stated = map(int, words)
    if symmetry != "general" and rows != columns:
        raise FormatError(f"a {symmetry} matrix must be square, not {rows} × {columns}", line)
    entries = stated[0] if stated else _array_entries(rows, columns, symmetry)
    header = Header(layout, field, symmetry, (rows, columns), entries, line)
    # Each number takes a digit and a separator at least.
    if 2 * header.columns * entries > capacity:
        raise FormatError(
            f"the header announces {entries:,} entries, more than the file can hold: "
            "it is truncated, or the header is wrong",
            line,
        )
    check_size(header.shape, entries, header.dtype.itemsize, line)
    return header


def _read_banner(text: TextIO) -> tuple[int, str, str, str]:
    line = 1
    while (banner := text.readline(_LONGEST_BANNER)).isspace():
        line += 1
    if not banner:
        raise FormatError("the file is empty")
    mark = re.match(r"\s*%%?\s*matrixmarket\b", banner, re.IGNORECASE)
    if not mark:
        raise FormatError(
            "only Matrix Market files are read: ASCII or UTF-8 text, plain or gzip, that begins "
            f"with a line such as {_EXAMPLE_BANNER}"
        )
    words = banner[mark.end() :].partition("%")[0].lower().split()
    if words[:1] == ["vector"]:
        raise FormatError("the file holds a vector, not a matrix", line)
    if len(words) != len(_BANNER_WORDS):
        raise FormatError(f"expected a banner like {_EXAMPLE_BANNER}, not {quoted(banner)}", line)
    for word, (role, choices) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word not in choices:
            raise FormatError(f"unknown {role} {quoted(word)}; use {', '.join(choices)}", line)
    _, layout, field, symmetry = words
    if field == "pattern" and (layout == "array" or symmetry == "skew-symmetric"):
        raise FormatError("a pattern has no values: it cannot be an array or skew-symmetric", line)
    return line, layout, field, symmetry


def _array_entries(rows: int, columns: int, symmetry: str) -> int:
    if symmetry == "general":
        return rows * columns
    return rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
