"""The lines of a Harwell-Boeing file, cut into fields."""

import re
from itertools import chain, islice
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError, quoted
from krylovgpu.io.harwell_boeing.fortran import Format

_LINES_AT_ONCE = 4096
_LONGEST_HEADER_LINE = 4096
# A punched card's last eight columns are its label.
_LABEL_START, _LABEL_END = 72, 80
# A sign right after an exponent begins the next number.
_WORD = re.compile(r"\S*?[EeDd][+-][0-9]+(?=[+-])|\S+")


class Cards:
    """Reads a file section by section; `line` is the number of the last line read."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self.line = 0

    def header_line(self) -> str:
        """Read the next line of the header."""
        line = self._text.readline(_LONGEST_HEADER_LINE)
        self.line += 1
        if not line.endswith("\n"):
            raise FormatError("the file is truncated within its header", self.line)
        return line

    def read(self, form: Format, count: int, what: str) -> NDArray[np.float64]:
        """Read a section of `count` numbers, which begins on a new line."""
        # Untouched pages cost nothing, so a header that overstates the count uses no memory.
        numbers = np.empty(count)
        for start in range(0, count, _LINES_AT_ONCE * form.per_line):
            part = numbers[start : start + _LINES_AT_ONCE * form.per_line]
            part[:] = self._read_lines(form, part.size, what)
        return numbers

    def check_end(self) -> None:
        """Refuse anything but blank lines after the last section."""
        for number, line in enumerate(self._text, self.line + 1):
            if line.strip():
                raise FormatError(
                    f"{quoted(line)} follows all that the header announces: the file holds "
                    "several matrices, or the header is wrong",
                    number,
                )

    def _read_lines(self, form: Format, count: int, what: str) -> NDArray[np.float64]:
        first, wanted = self.line + 1, form.lines_for(count)
        lines = list(islice(self._text, wanted))
        self.line += len(lines)
        if len(lines) < wanted:
            raise FormatError(f"the file is truncated: it ends among its {what}", self.line)
        counts = [form.per_line] * (wanted - 1) + [count - form.per_line * (wanted - 1)]
        rows = [_in_columns(line, n, form) for line, n in zip(lines, counts, strict=True)]
        # Numbers stand at the right of their fields, so a short last line shows a cut.
        if not rows[-1] and (not lines[-1].endswith("\n") or (wanted > 1 and all(rows[:-1]))):
            remedy = "" if lines[-1].endswith("\n") else "; if it is whole, end it with a newline"
            raise FormatError(
                f"the file seems truncated: the last line of its {what} does not fill "
                f"{counts[-1]} fields of {form.width} characters{remedy}",
                self.line,
            )
        if not all(rows):
            rows = _as_words(lines, counts, first, what)
        values = form.convert_all(list(chain.from_iterable(rows)))
        if values is not None:
            return values
        return np.array([form.convert(f, n) for n, row in enumerate(rows, first) for f in row])


def _in_columns(line: str, count: int, form: Format) -> list[str]:
    # Empty unless the line ends exactly where its last field does.
    line, end = line.rstrip(), form.margin + count * form.width
    if end < _LABEL_START < len(line) <= _LABEL_END and line[end:_LABEL_START].isspace():
        line = line[:_LABEL_START].rstrip()
    if len(line) != end or line[: form.margin].strip():
        return []
    return [line[start : start + form.width] for start in range(form.margin, end, form.width)]


def _as_words(lines: list[str], counts: list[int], first: int, what: str) -> list[list[str]]:
    # Programs in other languages, SciPy among them, do not keep to the widths that they state.
    rows = [_WORD.findall(line) for line in lines]
    for number, (line, row, count) in enumerate(zip(lines, rows, counts, strict=True), first):
        if len(row) != count:
            raise FormatError(f"expected {count} of the {what}, not {quoted(line)}", number)
    return rows
