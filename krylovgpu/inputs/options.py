"""Checks on single values: numbers, choices and value types."""

import math
import operator
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import VALUE_TYPES, DType
from krylovgpu.errors import InputError


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number, zero or more, not {value!r}")
    return float(value)


def count(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """A whole number, which may be written as ``1e4``."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if value > most:
        raise InputError(f"{name} must be at most {most}, not {value}")
    return operator.index(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def is_default(value: Any, default: Any) -> bool:
    """`value` may be an array."""
    return value is default or bool(np.isscalar(value) and value == default)


def natural_type(name: str, dtype: DType) -> DType:
    """The value type that holds an array's numbers; integers count as float64."""
    if dtype in VALUE_TYPES:
        return dtype
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.kind in "fc" and (held := np.promote_types(dtype, np.float32)) in VALUE_TYPES:
        return held
    raise InputError(
        f"{name} holds values of type {dtype}; convert it to float32, float64, complex64 or "
        "complex128"
    )


def value_type(requested: Any, natural: DType) -> DType:
    """The type to compute in, for a matrix of type `natural` and the user's `dtype`."""
    if requested is None:
        return natural
    try:
        dtype = np.dtype(requested)
    except TypeError:
        dtype = np.dtype(object)
    if dtype not in VALUE_TYPES:
        raise InputError(
            f"dtype must be float32, float64, complex64 or complex128, not {requested!r}"
        )
    refuse_complex("A", natural, dtype)
    return dtype


def refuse_complex(name: str, given: DType, dtype: DType) -> None:
    if given.kind == "c" and dtype.kind != "c":
        raise InputError(
            f"{name} is complex, and {dtype} arithmetic would drop its imaginary part; "
            "set up with a complex dtype or a complex matrix"
        )
