"""The type of a PETSc file's values, which the file does not state.

Eight bytes are one double or two singles: a complex number, or two values of a file that would
also fit doubles cut off halfway. In a double, the second four bytes are the tail of the mantissa,
and as good as random; a second single is mostly of about the size of the first.
"""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from krylovgpu.io.faults import FormatError
from krylovgpu.io.petsc import quadruple

_SAMPLE_SIZE = 4096
# Random bits are within this many powers of two of a given single a quarter of the time.
_NEAR_EXPONENTS, _CHANCE_OF_NEAR = 32, 0.25
_BEYOND_DOUBT = 1e-6
_ROUND_DIGITS = 12
_REAL_QUADRUPLE, _COMPLEX_QUADRUPLE = np.dtype("V16"), np.dtype("V32")


def stated_type(name: str) -> np.dtype[Any] | None:
    """The type that a file's name states, as NumPy or PETSc's own samples spell it."""
    words = set(re.findall(r"[a-z]+[0-9]*", name.lower()))
    types = {np.dtype(word) for word in words & {"float32", "float64", "complex64", "complex128"}}
    if not types and {"real", "float128"} <= words:
        return _REAL_QUADRUPLE
    if not types and {"real", "float16"} <= words:
        return np.dtype(">f2")
    if len(types) != 1:
        return None
    dtype = types.pop()
    if dtype.kind == "f" and not words & {"real", "complex"}:
        # The precision alone: the width of the values says whether they are complex.
        return None
    return (np.result_type(dtype, np.complex64) if "complex" in words else dtype).newbyteorder(">")


def scalar_type(raw: list[NDArray[np.uint8]], width: int) -> np.dtype[Any]:
    """The type of values that take `width` bytes each, from the bytes of one or more objects."""
    if width == 32:
        return _COMPLEX_QUADRUPLE
    if width == 16:
        if quadruple.may_be_quadruples(np.concatenate(raw).view(">c16")):
            raise _ambiguity(
                "reals in quadruple precision or complex doubles", "real-float128", "complex128"
            )
        return np.dtype(">c16")
    if width == 2:
        raise _doubt("in half precision, or else the file is truncated", "real-float16")
    precision = _precision(np.concatenate([_sample(data) for data in raw]))
    if width == 4:
        # A second object confirms the width.
        if precision == "double" and len(raw) == 1:
            raise _doubt("doubles, truncated halfway", "real-float32")
        return np.dtype(">f4")
    if precision == "unclear":
        raise _ambiguity("real doubles or complex singles", "real-float64", "complex-float32")
    return np.dtype(">f8" if precision == "double" else ">c8")


def decode(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values that these bytes hold. Quadruples are rounded to doubles."""
    if dtype in (_REAL_QUADRUPLE, _COMPLEX_QUADRUPLE):
        return quadruple.to_doubles(data).view(float if dtype == _REAL_QUADRUPLE else complex)
    # SciPy's sparse arrays cannot hold half precision.
    return data.view(dtype).astype(float) if dtype.itemsize == 2 else data.view(dtype)


def _ambiguity(readings: str, first: str, second: str) -> FormatError:
    return FormatError(
        f"the file is ambiguous: its values may be {readings}, and PETSc does not say which; "
        f"put '{first}' or '{second}' in the file's name"
    )


def _doubt(finding: str, word: str) -> FormatError:
    return FormatError(
        f"the values seem to be {finding}; if they are {word}, put that in the file's name"
    )


def _sample(data: NDArray[np.uint8]) -> NDArray[Any]:
    words = data[: data.size // 8 * 8].view(">u4").reshape(-1, 2)
    # At random, since a fixed stride could miss the diagonal of a stencil.
    if len(words) > _SAMPLE_SIZE:
        words = words[np.random.default_rng(0).integers(len(words), size=_SAMPLE_SIZE)]
    return words.astype(np.uint32)


def _precision(pairs: NDArray[np.uint32]) -> Literal["double", "single", "unclear"]:
    from scipy.special import bdtrc

    doubles = np.unique(pairs.astype(">u4").view(">f8")).tolist()
    if all(float(f"{value:.{_ROUND_DIGITS}g}") == value for value in doubles):
        return "double"
    with_tail = pairs[pairs[:, 1] << 1 != 0]
    if not with_tail.size:
        # Doubles that need all of the first four bytes would spill into the second.
        return "unclear" if (pairs[:, 0] & 1).any() else "double"
    # Values that differ only in scale, or only by rounding, are one piece of evidence.
    for half in (0, 1):
        with_tail = with_tail[np.unique(with_tail[:, half], return_index=True)[1]]
    first, second = (with_tail >> 23 & 0xFF).astype(int).T
    near = np.count_nonzero((abs(first - second) <= _NEAR_EXPONENTS) | (first == 0))
    if near and bdtrc(near - 1, len(with_tail), _CHANCE_OF_NEAR) < _BEYOND_DOUBT:
        return "single"
    return "unclear" if near == len(with_tail) else "double"
