"""Small pieces that the CPU kernels share; the twin of `common.cuh`."""

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.cpu.threads import CHUNK_ROWS, inlined, serial

Scalar = complex

STEP, FAULT = 0, 1  # the monitor's fields


def chunk_count(n: int) -> int:
    return -(-n // CHUNK_ROWS)


def partial_sums(n: int, dtype: DType, sums: int = 2) -> Array:
    return np.zeros((chunk_count(n), sums), widened(dtype))


@serial
def bounds(chunk: int, n: int) -> tuple[np.uint64, np.uint64]:
    """A chunk's rows; unsigned, which spares each access the test for a negative index."""
    first = np.int64(chunk) * CHUNK_ROWS
    return np.uint64(first), np.uint64(min(first + CHUNK_ROWS, np.int64(n)))


@serial
def add_up(partials: Array, sums: Array, count: int) -> None:
    for k in range(count):
        sums[k] = 0
        for chunk in range(len(partials)):
            sums[k] += partials[chunk, k]


@serial
def abs1(value: Scalar) -> float:
    """``|Re| + |Im|``, which is near enough to the magnitude for a bound, and far cheaper."""
    return np.float64(abs(value.real)) + np.float64(abs(value.imag))


@serial
def abs2(value: Scalar) -> float:
    real, imag = np.float64(value.real), np.float64(value.imag)
    return real * real + imag * imag


@serial
def wide_product(left: Scalar, right: Scalar) -> Scalar:
    """``conj(left) · right`` in double precision."""
    return (left.conjugate() * np.float64(1)) * right


@serial
def quotient(numerator: Scalar, denominator: Scalar) -> Scalar:
    """Zero for a zero denominator, so that a step that breaks down spreads no NaN."""
    return numerator / denominator if denominator != 0 else denominator


@serial
def weighted(diagonal: Array, i: int, value: Scalar) -> Scalar:
    """Row `i` of a diagonal preconditioner; `None` is the identity."""
    if diagonal is None:
        return value
    return diagonal[i] * value


@inlined
def entries(indptr: Array, row: int) -> range:
    """The positions of a row's entries; unsigned, as in `bounds`."""
    return range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
