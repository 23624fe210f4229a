"""Quadruple precision, in which a real value takes the same 16 bytes as a complex double.

Taken for a complex double, a quadruple has a real part with 1/16 of its exponent, so values crowd
together: 4 and -1 become 2.125 and -1.9375. The imaginary part is the tail of its mantissa, which
is zero or as good as random.
"""

from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE_SIZE = 1024
# A random tail exceeds this a third of the time.
_ABSURD = 1e100
_ROUND_DIGITS = 12


def to_doubles(data: NDArray[Any]) -> NDArray[np.float64]:
    """Round big-endian IEEE quadruples, for which NumPy has no portable type."""
    high, low = data.view(">u8").reshape(-1, 2).T
    mantissa = 1 + (high & 2**48 - 1) * 2.0**-48 + low * 2.0**-112
    exponent = (high >> 48 & 0x7FFF).astype(np.intc) - 16383
    # Zero underflows to zero. What overflows is refused as not finite afterwards.
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(np.where(high >> 63, -mantissa, mantissa), exponent)


def may_be_quadruples(values: NDArray[Any]) -> bool:
    """Say whether big-endian complex doubles would make as much sense as real quadruples."""
    if (abs(values.imag) > _ABSURD).any():
        return True
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) > _SAMPLE_SIZE:
        values = np.random.default_rng(0).choice(values, _SAMPLE_SIZE)
    values = np.unique(values).astype(">c16")
    real, imaginary = abs(values.real), abs(values.imag)
    # As quadruples, most would lie outside 1e-77 to 1e77.
    if not values.size or not 2.0**-16 < np.median(real) < 2.0**16:
        return False
    digits = _digits(to_doubles(values))
    if max(digits) <= _ROUND_DIGITS and sum(digits) < sum(_digits(real)):
        return True
    # A quadruple made from a double has a tail of four bits, which may spell 2.
    tailed = (imaginary != 0) & (imaginary != 2)
    usual = real.max() / 16 > real.min() or _are_usual_doubles(real[~tailed])
    if not tailed.any():
        return not usual
    tails = np.unique(imaginary[tailed])
    if min(_digits(tails)) <= _ROUND_DIGITS:
        return False
    # The chance that random bits would all come this close to the size of the real parts.
    gap = abs(np.frexp(real[tailed])[1] - np.frexp(imaginary[tailed])[1]).max()
    return bool(min(1, (gap + 1) / 1024) ** len(tails) > (1 / 16 if usual else 1 / 256))


def _digits(values: NDArray[Any]) -> list[int]:
    return [len(Decimal(repr(value)).normalize().as_tuple().digits) for value in values.tolist()]


def _are_usual_doubles(values: NDArray[Any]) -> bool:
    if not values.size:
        return False
    bits = len(f"{np.bitwise_or.reduce(values.view(np.uint64)) & 2**52 - 1:052b}".rstrip("0"))
    spread, alone = values.max() / 1.5 > values.min(), values.max() == values.min()
    if bits > 44:
        # Of many quadruples as long as these, one would spill into its tail.
        return spread or alone or len(values) > 4 or max(_digits(values)) <= _ROUND_DIGITS
    whole, were_singles = not (values % 1).any(), bits in (22, 23)
    simple, quarters = bits <= 3, not (values % 0.25).any()
    return whole or were_singles or (simple and (spread or alone)) or (quarters and spread)
