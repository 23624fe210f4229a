"""Numbers as text files spell them."""

import math
import re

from krylovgpu.io.faults import FormatError, quoted

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eEdD][+-]?[0-9]+)?")
_AS_PATTERN = str.maketrans("123456789-", "000000000+")
# Nobody types numbers as long as these by hand and keeps them all alike.
_SHORTEST_MACHINE_PATTERN = len("0.000000")
_NUMBERS_COMPARED = 20


def to_float(word: str) -> float:
    """Convert a number, whose exponent may be Fortran's."""
    return float(word.lower().replace("d", "e"))


def number_fault(word: str) -> str | None:
    """Say why `word` is not a finite real number, if it is not."""
    if "," in word:
        return f"{quoted(word)} has a comma; write decimal points, and spaces between numbers"
    if not _NUMBER.fullmatch(word) or not math.isfinite(to_float(word)):
        return f"{quoted(word)} is not a finite number"
    return None


def check_last_number(numbers: list[str]) -> None:
    """Refuse a file that stops, with no line end, partway through the pattern of its numbers."""
    patterns = [
        re.sub(r"^\+?0*", "0", number.translate(_AS_PATTERN))
        for number in numbers[-_NUMBERS_COMPARED:]
    ]
    if len(patterns) < 3 or len(set(patterns[:-1])) > 1:
        return
    usual, last = patterns[-2:]
    if len(usual) >= _SHORTEST_MACHINE_PATTERN and usual != last and usual.startswith(last):
        raise FormatError(
            f"the file seems truncated: it stops at {quoted(numbers[-1])}, after numbers like "
            f"{quoted(numbers[-2])}; if it is whole, end its last line with a newline"
        )
