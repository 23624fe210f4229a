"""A quick proof that every line of a text holds the expected numbers and nothing else.

SciPy's reader takes what looks like a number and drops the rest of the line, so it may only see
text that passes this check. A regular expression would take several times as long as the reader.
Instead each class of characters becomes a bit mask, with a bit for every byte, and one more mask
holds a cursor for every line. Adding the two carries each cursor past a run of that class, in all
lines at once. A cursor that meets the wrong character is dropped, and misses its line's end.
"""

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]


def is_plain(text: bytes, indices: int, values: int) -> bool:
    """Say whether each line is `indices` unsigned integers, then `values` decimal numbers.

    `text` ends with a newline. False means that some line is different, not that it is wrong.
    """
    codes = np.frombuffer(text, np.uint8)
    # The padding keeps the cursor after the last newline inside the masks.
    found = np.zeros(codes.size // 64 * 64 + 64, bool)
    np.less(codes - np.uint8(ord("0")), 10, out=found[: codes.size])
    digit = _pack(found)

    def mask(characters: bytes) -> Bits:
        bits = np.zeros_like(digit)
        for character in filter(text.__contains__, characters):
            np.equal(codes, character, out=found[: codes.size])
            bits |= _pack(found)
        return bits

    newline, blank = mask(b"\n"), mask(b" \t")
    point, exponent, minus, plus = mask(b"."), mask(b"eE"), mask(b"-"), mask(b"+")
    cursors = _add(newline, newline)
    cursors[0] |= 1
    cursors = _skip_any(cursors, blank)
    for column in range(indices + values):
        if column:
            cursors = _skip_some(cursors, blank)
        if column < indices:
            cursors = _skip_some(cursors, digit)
            continue
        cursors = _skip_optional(cursors, minus)
        whole = _skip_optional(_skip_some(cursors, digit), point)
        fraction = _skip_one(cursors, point) & digit
        cursors = _skip_any(whole | fraction, digit)
        power = _skip_optional(_skip_one(cursors, exponent), minus | plus)
        cursors = (cursors & ~exponent) | _skip_some(power, digit)
    return np.array_equal(_skip_any(cursors, blank), newline)


def _pack(flags: NDArray[np.bool_]) -> Bits:
    return np.packbits(flags, bitorder="little").view("<u8")


def _skip_one(cursors: Bits, wanted: Bits) -> Bits:
    matched = cursors & wanted
    return _add(matched, matched)


def _skip_optional(cursors: Bits, wanted: Bits) -> Bits:
    return _add(cursors, cursors & wanted)


def _skip_any(cursors: Bits, wanted: Bits) -> Bits:
    return _add(cursors, wanted) & ~wanted


def _skip_some(cursors: Bits, wanted: Bits) -> Bits:
    return _skip_any(cursors & wanted, wanted)


def _add(a: Bits, b: Bits) -> Bits:
    # A carry crosses one word only: a run of over 64 characters may drop its cursor, which is safe.
    total = a + b
    total[1:] += total[:-1] < a[:-1]
    return total
