"""A quick proof that SciPy's reader, if it accepts a text, drops nothing from any line.

SciPy refuses whatever is wrong before a number, but stops without a word at whatever is wrong
after one: it reads `1 2.5` as three numbers, and `1.5D+02` as 1.5. So this check only finds where
each number ends. A regular expression would take several times as long as the reader. Instead each
class of characters becomes a bit mask, with a bit for every byte, and one more mask holds a cursor
for every line. Adding the two carries each cursor past a run of that class, in all lines at once.
A cursor that meets the wrong character is dropped, and misses its line's end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

_TOP_BIT = np.uint64(63)


def is_plain(text: bytes, indices: int, values: int) -> bool:
    """Say whether each line ends, with a newline, after `indices` integers and `values` reals.

    False means that some line is different, not that it is wrong.
    """
    if not text.endswith(b"\n"):
        return False
    masks = _Masks(text)
    digit, newline, point = masks.digits(), masks.of(b"\n"), masks.of(b".")
    sign, exponent = masks.of(b"+-"), masks.of(b"Ee")
    not_digit, stop = ~digit, newline | point
    after_digits = _next(digit) & not_digit
    # A number's opening is its first digits and all that leads up to them, which SciPy checks.
    after_opening = after_digits | stop
    opening = ~after_opening
    # SciPy needs no blank before a sign or a point. Any other character in its place, it refuses.
    separator = ~(stop | sign)
    cursors = _next(newline)
    cursors[0] |= 1
    for column in range(indices + values):
        if column:
            cursors &= separator
        _skip(cursors, opening | cursors if column else opening, after_opening)
        if column < indices:
            continue
        _skip(cursors, digit | (cursors & point), not_digit)
        if (marked := cursors & exponent).max():
            cursors ^= marked
            _skip(marked, digit | marked | (_next(marked) & sign), after_digits)
            cursors |= marked
    if np.array_equal(cursors, newline):
        return True
    _skip(cursors, masks.of(b" ") | masks.of(b"\t\r"), newline)
    return np.array_equal(cursors, newline)


class _Masks:
    """Makes the masks of one text."""

    def __init__(self, text: bytes) -> None:
        self._text, self._codes = text, np.frombuffer(text, np.uint8)
        # Whole words of bits, from the start of a cache line: stores across two are slower.
        room = np.empty(len(text) + 128, np.uint8)
        self._padded = room[-room.ctypes.data % 64 :][: -(-len(text) // 64) * 64]
        self._offsets, self._padding = self._padded[: len(text)], self._padded[len(text) :]

    def digits(self) -> Bits:
        self._count_from(ord("0"))
        return _packed(np.less(self._padded, 10, out=self._padded.view(bool)))

    def of(self, characters: bytes) -> Bits:
        """The mask of one character, or of two whose codes rise by a power of two."""
        found = bytes(filter(self._text.__contains__, characters))
        if not found:
            return np.zeros(self._padded.size // 64, np.uint64)
        # NumPy subtracts twice as fast as it compares, and packs any nonzero byte as a one.
        self._count_from(found[0])
        if gap := found[-1] - found[0]:
            self._offsets &= 0xFF - gap
        others = _packed(self._padded)
        return np.invert(others, out=others)

    def _count_from(self, code: int) -> None:
        np.subtract(self._codes, code, out=self._offsets)
        self._padding[:] = 0xFF


def _packed(flags: NDArray[Any]) -> Bits:
    return np.packbits(flags, bitorder="little").view("<u8")


def _next(bits: Bits) -> Bits:
    moved = bits + bits
    moved[1:] |= bits[:-1] >> _TOP_BIT
    return moved


def _skip(cursors: Bits, run: Bits, ends: Bits) -> None:
    """Move each cursor past the `run` that it stands on, if any; keep those that reach `ends`."""
    cursors += run
    # A carry crosses one word only: a run of over 64 characters may drop its cursor, which is safe.
    cursors[1:] += (cursors < run)[:-1]
    cursors &= ends
