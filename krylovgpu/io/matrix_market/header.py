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
    states_symmetry: bool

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
    banner_line, stated = _read_banner(text)
    line, words = next(data_lines(iter(text.readline, ""), banner_line + 1), (0, []))
    if not words:
        raise FormatError("the file ends before its size line")
    is_vector, symmetry = stated.get("object") == "vector", stated.get("symmetry", "general")
    layout = stated.get("layout", "coordinate" if len(words) + is_vector > 2 else "array")
    field = stated.get("field") or _field_of_first_entry(text, layout, is_vector)
    if (layout, field) == ("array", "pattern"):
        raise FormatError("a pattern has no values: it cannot be an array", banner_line)
    names = ["rows"] + ["columns"] * (not is_vector) + ["entries"] * (layout == "coordinate")
    # Lis gives only the length of a vector, and lists every entry.
    if is_vector and layout == "coordinate" and len(words) == 1:
        words *= 2
    # An array with only its length is a column, unless its symmetry makes it square.
    if not is_vector and layout == "array" and len(words) == 1:
        words.append("1" if symmetry == "general" else words[0])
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
    header = Header(
        is_vector, layout, field, symmetry, (rows, columns), entries, line, "symmetry" in stated
    )
    # Each number takes a digit and a separator at least.
    check_capacity(f"{entries:,} entries", 2 * header.columns * entries, capacity, line)
    check_size(header.shape, entries, header.dtype.itemsize, line)
    return header


def _read_banner(text: TextIO) -> tuple[int, dict[str, str]]:
    line = 1
    while (banner := text.readline(_LONGEST_BANNER)).isspace():
        line += 1
    if not (mark := _MARK.match(banner)):
        raise FormatError(f"the Matrix Market banner must come first, not {quoted(banner)}", line)
    words = banner[mark.end() :].partition("%")[0].lower().split()
    stated: dict[str, str] = {}
    for word in words:
        role = next((role for role, choices in _BANNER_WORDS.items() if word in choices), None)
        if role and stated.setdefault(role, word) != word:
            raise FormatError(f"the banner says both '{stated[role]}' and '{word}'; keep one", line)
        # Like NIST's own reader, this one takes what follows a whole banner for a remark.
        if not role and (missing := [role for role in _BANNER_WORDS if role not in stated]):
            choices = ", ".join(_BANNER_WORDS[missing[0]])
            raise FormatError(f"unknown {missing[0]} {quoted(word)}; use {choices}", line)
    return line, stated


def _field_of_first_entry(text: TextIO, layout: str, is_vector: bool) -> str:
    start = text.tell()
    _, words = next(data_lines(iter(text.readline, ""), 0), (0, []))
    text.seek(start)
    values = len(words) - (0 if layout == "array" else 1 if is_vector else 2)
    return "complex" if values == 2 else "pattern" if words and not values else "real"


def _array_entries(rows: int, columns: int, symmetry: str) -> int:
    if symmetry == "general":
        return rows * columns
    return rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
