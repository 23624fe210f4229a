"""The careful reader: NumPy parses entries however they are spelled, and ignores nothing.

Only a block with a fault is read line by line, to say where the fault is.
"""

from typing import TextIO

import numpy as np

from krylovgpu.io.faults import FormatError, quoted
from krylovgpu.io.matrix_market.header import Header, data_lines
from krylovgpu.io.numerals import check_last_number, number_fault, to_float
from krylovgpu.io.symmetry import Entries

_BLOCK_CHARACTERS = 1 << 19
_LAST_LINES = 20


def read_carefully(text: TextIO, header: Header) -> Entries:
    """Read the rest of the file, which must hold exactly the entries that `header` announces."""
    # Untouched pages cost nothing, so a header that overstates the count uses no memory.
    indices = np.empty((header.index_columns, header.entries), np.int32)
    values = np.empty(header.entries, header.dtype)
    filled, line, ending = 0, header.size_line + 1, ("", "")
    while block := text.read(_BLOCK_CHARACTERS) + text.readline():
        parsed = _parse_block(block, header)
        if parsed is None or filled + parsed.values.size > header.entries:
            raise _first_fault(block, line, header, room=header.entries - filled)
        position = slice(filled, filled + parsed.values.size)
        for whole, part in zip((*indices, values), (*parsed.indices, parsed.values), strict=True):
            whole[position] = part
        filled, line, ending = position.stop, line + block.count("\n"), (ending[1], block)
    if filled < header.entries:
        raise FormatError(
            f"the file ends after {filled:,} of the {header.entries:,} entries that its header "
            "announces: it is truncated, or the header is wrong"
        )
    check_last_line("".join(ending), header)
    return Entries(tuple(indices), values)


def check_last_line(ending: str, header: Header) -> None:
    """Refuse a file whose `ending` shows a cut inside the last value."""
    if header.value_columns and not ending[-1:].isspace():
        lines = data_lines(ending.rsplit("\n", _LAST_LINES)[-_LAST_LINES:], 1)
        check_last_number([words[-1] for _, words in lines])


def _parse_block(block: str, header: Header) -> Entries | None:
    lines = block.replace("D", "e").replace("d", "e").split("\n")
    # A first row of zeros fixes the number of columns, and keeps NumPy from warning of no data.
    try:
        table = np.loadtxt(["0 " * header.columns, *lines], comments="%", ndmin=2)[1:]
    except ValueError:
        return None
    indices, parts = np.hsplit(table, [header.index_columns])
    valid = (indices >= 1) & (indices <= header.shape[: header.index_columns])
    if not (np.isfinite(table).all() and valid.all() and (indices == np.floor(indices)).all()):
        return None
    values = parts.copy().view(header.dtype).ravel() if parts.size else np.ones(len(table))
    return Entries(tuple(indices.T.astype(np.int32) - 1), values)


def _first_fault(block: str, first_line: int, header: Header, room: int) -> FormatError:
    for position, (line, words) in enumerate(data_lines(block.split("\n"), first_line)):
        if cause := _line_fault(words, header):
            return FormatError(cause, line)
        if position == room:
            return FormatError(
                f"more entries than the {header.entries:,} that the header announces", line
            )
    return FormatError("the entries from here on cannot be read as numbers", first_line)


def _line_fault(words: list[str], header: Header) -> str | None:
    for word in words:
        if cause := number_fault(word):
            return cause
    if len(words) != header.columns:
        names = ["row", "column"][: header.index_columns]
        names += ([], ["value"], ["real part", "imaginary part"])[header.value_columns]
        return (
            f"the banner says '{header.layout} {header.field}', so a line holds exactly "
            f"({', '.join(names)}), not {quoted(' '.join(words))}"
        )
    axes = ("row", "column")[: header.index_columns]
    for axis, word, size in zip(axes, words, header.shape, strict=False):
        index = to_float(word)
        if not index.is_integer():
            return f"the {axis} index {word} is not a whole number"
        if index < 1:
            return f"the {axis} index is {word}, but Matrix Market indices start at 1"
        if index > size:
            return f"the {axis} index {word} is beyond the {size:,} {axis}s in the header"
    return None
