"""The four or five lines that begin a Harwell-Boeing or Rutherford-Boeing file."""

import re
from dataclasses import dataclass

from krylovgpu.io.faults import FormatError, quoted
from krylovgpu.io.harwell_boeing.cards import Cards
from krylovgpu.io.harwell_boeing.fortran import Format, parse_format
from krylovgpu.io.limits import check_capacity, check_size
from krylovgpu.io.symmetry import check_symmetry

_SYMMETRIES = {
    "U": "general",
    "R": "general",
    "S": "symmetric",
    "H": "hermitian",
    "Z": "skew-symmetric",
}
_TYPE_LINE = re.compile(rb"\s*[RCIPQ][URSHZ][AE]\s+[-0-9]", re.IGNORECASE)
_FORMAT = re.compile(r"\((?:[^()]|\([^()]*\))*\)")


@dataclass(frozen=True)
class RightHandSides:
    """`count` vectors, sparse or in the first full block; other blocks are guesses or solutions."""

    count: int
    sparse_entries: int | None
    full_blocks: int
    lines: int
    values: Format


@dataclass(frozen=True)
class Header:
    """What a file says of itself. A pattern has no `values`; a complex value has two `parts`."""

    shape: tuple[int, int]
    entries: int
    symmetry: str
    parts: int
    pointers: Format
    indices: Format
    values: Format | None
    right_hand_sides: RightHandSides | None

    @property
    def dtype(self) -> type:
        return complex if self.parts == 2 else float


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` has a matrix type, such as RUA, in line 3."""
    return any(map(_TYPE_LINE.match, head.splitlines()[2:3]))


def read_header(cards: Cards, capacity: int) -> Header:
    """Read the header, and refuse sizes that `capacity` bytes or memory cannot hold."""
    cards.header_line()
    line_counts = _whole_numbers(cards.header_line(), (4, 5), "counts of lines", cards)
    kind, sizes = cards.header_line().upper().split(maxsplit=1)
    rows, columns, entries = _whole_numbers(sizes, (3, 4), "sizes", cards)[:3]
    if kind[2] == "E":
        raise FormatError(f"type {kind} holds unassembled elements; assemble them first", 3)
    symmetry, parts, pattern = _SYMMETRIES[kind[1]], 2 if kind[0] == "C" else 1, kind[0] in "PQ"
    check_symmetry(symmetry, (rows, columns), pattern, 3)
    # Fields may touch, so a number takes one character at least.
    numbers = columns + entries * (1 if pattern else 1 + parts)
    check_capacity(f"{columns:,} columns and {entries:,} entries", numbers, capacity, 3)
    check_size((rows, columns), entries, 8 * parts, 3)

    side_lines = sum(line_counts[4:])
    formats = _read_formats(cards, needed=2 + (not pattern))
    sides = _read_sides(cards, formats[-1], side_lines, rows, capacity) if side_lines else None
    values = None if pattern else formats[2]
    return Header((rows, columns), entries, symmetry, parts, formats[0], formats[1], values, sides)


def _read_formats(cards: Cards, needed: int) -> list[Format]:
    line = cards.header_line()
    found = _FORMAT.findall(line)
    if len(found) < needed:
        raise FormatError(
            f"expected {needed} Fortran formats, such as (16I5) or (5E16.8), not {quoted(line)}", 4
        )
    formats = [parse_format(text, line=4) for text in found]
    if not (formats[0].is_integer and formats[1].is_integer):
        raise FormatError(f"pointers and indices need I formats, not {quoted(line)}", 4)
    return formats


def _read_sides(
    cards: Cards, values: Format, lines: int, rows: int, capacity: int
) -> RightHandSides:
    line = cards.header_line().upper()
    found = re.fullmatch(r"\s*([FM])([GN ]?)([XN ]?)(.*)", line, re.DOTALL)
    if not found:
        raise FormatError(
            f"line 2 announces right-hand sides, so F or M must stand here, not {quoted(line)}", 5
        )
    count, *stated = _whole_numbers(found[4], (1, 2), "sizes", cards)
    if not (count and rows):
        raise FormatError("line 2 announces right-hand sides, but they are empty", 5)
    entries = sum(stated) if found[1] == "M" else None
    blocks = (found[1] == "F") + (found[2] == "G") + (found[3] == "X")
    full = blocks * count * rows
    check_capacity(
        f"{count:,} right-hand sides", max(count, full + 2 * (entries or 0)), capacity, 5
    )
    check_size((rows, count), full + (entries or 0), 8, 5)
    return RightHandSides(count, entries, blocks, lines, values)


def _whole_numbers(text: str, counts: tuple[int, int], what: str, cards: Cards) -> list[int]:
    words = text.split()
    if len(words) not in counts or not all(re.fullmatch("[0-9]{1,99}", word) for word in words):
        raise FormatError(
            f"expected {counts[0]} or {counts[1]} {what}, not {quoted(text)}", cards.line
        )
    return [int(word) for word in words]
