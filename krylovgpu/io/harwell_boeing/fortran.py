"""Fortran's formats, and the rules by which it reads a field."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError, quoted

_SCALE = re.compile(r"([+-]?[0-9]{1,3})P,?")
_DESCRIPTOR = r"(?P<letter>I|E[SN]?|[DFG])(?P<width>[1-9]\d?)(\.(?P<decimals>\d\d?))?(E\d)?"
_COUNT = r"(?P<count>[1-9]\d{0,3})?"
_REPEATED = re.compile(rf"\(((?P<margin>\d\d?)X,)?{_COUNT}{_DESCRIPTOR}\)")
_GROUPED = re.compile(rf"\({_COUNT}\(((?P<gap>\d\d?)X,)?{_DESCRIPTOR}(,(?P<after>\d\d?)X)?\)\)")
# An exponent of three digits pushes out its letter, and old compilers wrote a blank for its plus.
_REAL = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[EDQ]([ +-]?[0-9]+)|([+-][0-9]+))?")
_INTEGER = re.compile(r"[+-]?[0-9]+")


class Format(NamedTuple):
    """After a margin, `per_line` fields of one width, with a descriptor such as E16.8 and 1P."""

    margin: int
    per_line: int
    width: int
    letter: str
    decimals: int
    scale: int

    @property
    def is_integer(self) -> bool:
        return self.letter == "I"

    def lines_for(self, count: int) -> int:
        """The number of lines that `count` fields take."""
        return -(-count // self.per_line)

    def convert_all(self, fields: list[str]) -> NDArray[np.float64] | None:
        """Convert fields that all mean the same to Python and to Fortran, or return None."""
        text = "|".join(fields).upper().replace("D", "E")
        if re.search(r"[^ 0-9|+-]" if self.is_integer else r"[^ 0-9|+.E-]", text):
            return None
        if self.decimals and text.count(".") != len(fields):
            return None
        if self.scale and text.count("E") != len(fields):
            return None
        try:
            values = np.array(text.split("|"), float)
        except ValueError:
            return None
        return values if values.size == len(fields) and np.isfinite(values).all() else None

    def convert(self, field: str, line: int) -> float:
        """Convert one field as Fortran does."""
        word = field.strip().upper()
        if self.is_integer and not _INTEGER.fullmatch(word):
            raise FormatError(f"{quoted(field)} is not a whole number", line)
        if len(word) < 100 and (found := _REAL.fullmatch(word)):
            digits, exponent = found[1], found[2] or found[3]
            # A scale factor counts only where there is no exponent.
            power = int(exponent) if exponent else -self.scale
            if "." not in digits and self.decimals and int(digits):
                # Only under F do writers leave out the point on purpose; under E, C's %g did.
                if self.letter != "F":
                    raise FormatError(
                        f"{quoted(field)} is ambiguous: without a decimal point, Fortran takes its "
                        f"last {self.decimals} digits for decimals; write the point",
                        line,
                    )
                power -= self.decimals
            if math.isfinite(value := float(f"{digits}e{power}")):
                return value
        raise FormatError(f"{quoted(field)} is not a finite number", line)


def parse_format(text: str, line: int) -> Format:
    """Parse a format of one repeated field, such as (16I5), (1P,5D16.8) or (4(1X,E19.12))."""
    compact = "".join(text.upper().split())
    scale = _SCALE.search(compact)
    compact = _SCALE.sub("", compact, count=1)
    found = _REPEATED.fullmatch(compact) or _GROUPED.fullmatch(compact)
    if not found:
        raise FormatError(
            f"the format {quoted(text)} is not one repeated field, such as (16I5) or (1P5E16.8)",
            line,
        )
    letter = found["letter"]

    def number(name: str) -> int:
        return int(found.groupdict().get(name) or 0)

    width = number("gap") + number("width") + number("after")
    decimals, power = (
        (0, 0) if letter == "I" else (number("decimals"), int(scale[1] if scale else 0))
    )
    return Format(number("margin"), number("count") or 1, width, letter, decimals, power)
