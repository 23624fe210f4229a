"""One system of a batch, as the caller gave it; the twin of `batch_member.cuh`."""

import math
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.batch import Rules
from krylovgpu.backends.cpu.batch.methods import Workspace
from krylovgpu.backends.cpu.common import abs1, abs2, entries
from krylovgpu.backends.cpu.threads import serial


class Member(NamedTuple):
    indptr: Array
    indices: Array
    diagonal: Array
    mirrors: Array
    values: Array
    b: Array
    best: Array  # the row of the answer
    x: Array
    scales: Array  # D, the largest magnitude in each row
    residual: Array  # in double precision, as are the next two
    kept: Array  # the residual without its rounding errors
    spare: Array


class Reading(NamedTuple):
    norm: float
    kept_norm: float
    scaled: float  # not yet relative to b


@serial
def norm(vector: Array) -> float:
    """Over the whole range of doubles."""
    square = 0.0
    for value in vector:
        square += abs2(value)
    if 1e-250 <= square <= 1e250:
        return math.sqrt(square)
    square, factor = 0.0, 2.0**600 if square < 1 else 2.0**-600
    for value in vector:
        square += abs2(factor * value)
    return math.sqrt(square) / factor


@serial
def scaled_norm(member: Member, vector: Array) -> float:
    """``‖D⁻¹ vector‖``; the quotient is left in `spare`."""
    for i in range(len(vector)):
        member.spare[i] = vector[i] / member.scales[i]
    return norm(member.spare)


@serial
def power_of_two_near(size: float) -> float:
    return math.ldexp(1.0, min(max(math.frexp(size)[1], -1022), 1023))


@serial
def copy(source: Array, target: Array) -> None:
    """An assignment to a slice takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@serial
def is_finite(member: Member) -> bool:
    """Whether the values, b and x all are, in the type to compute in."""
    found = True
    for value in member.values:
        found &= np.isfinite(member.x.dtype.type(value))
    for i in range(len(member.x)):
        found &= np.isfinite(member.b[i]) & np.isfinite(member.x[i])
    return found


@serial
def first_asymmetry(member: Member, tolerance: float) -> int:
    """As `Backend.first_asymmetry`, with −1 for none."""
    values = member.values
    for i in range(len(member.x)):
        for k in entries(member.indptr, i):
            mirror = member.mirrors[k]
            gap = values[k] - values[mirror].conjugate() if mirror >= 0 else values[k]
            if gap != 0 and abs(gap) > tolerance * abs(values[k]):
                mine, other = member.diagonal[i], member.diagonal[member.indices[k]]
                mean = math.sqrt(abs(values[mine])) * math.sqrt(abs(values[other]))
                if min(mine, other) < 0 or abs(gap) > tolerance * mean:
                    return int(np.int64(k))
    return -1


@serial
def find_scales(member: Member) -> tuple[float, float]:
    """Returns the least and the greatest."""
    least, greatest = math.inf, 0.0
    for i in range(len(member.x)):
        largest = 0.0
        for k in entries(member.indptr, i):
            largest = max(largest, abs(member.values[k]))
        member.scales[i] = scale = largest if largest > 0 else 1.0
        least, greatest = min(least, scale), max(greatest, scale)
    return least, greatest


@serial
def read(member: Member, rules: Rules, scaled_b: float) -> Reading:
    """Form the true residual of `x`, as `TrueResidual.read` does."""
    x, b, residual, kept = member.x, member.b, member.residual, member.kept
    for i in range(len(x)):
        product, size = residual.dtype.type(0), abs1(b[i])
        for k in entries(member.indptr, i):
            value, entry = member.values[k], x[member.indices[k]]
            product += residual.dtype.type(value) * entry
            size += abs1(value) * abs1(entry)
        residual[i] = b[i] - product + 0.0 * x[i]  # NaN where x is not finite
        kept[i] = 0 if abs1(residual[i]) <= rules.rounding * size < math.inf else residual[i]
        member.spare[i] = residual[i] - kept[i]
    if scaled_norm(member, member.spare) > rules.most_rounding * scaled_b:  # x has blown up
        copy(residual, kept)
    return Reading(norm(residual), norm(kept), scaled_norm(member, kept))


@serial
def magnitude_of_product(member: Member) -> float:
    """``‖|A| |D⁻¹b|‖``, which foretells the rounding errors in ``A x``."""
    for i in range(len(member.x)):
        member.spare[i] = 0
        for k in entries(member.indptr, i):
            j = member.indices[k]
            member.spare[i] += abs1(member.values[k]) * (abs1(member.b[j]) / member.scales[j])
    return norm(member.spare)


@serial
def set_up(member: Member, space: Workspace, rules: Rules, evens_rows: bool, scale: float) -> bool:
    """Fill in the method's matrix and weights, and return whether those are finite.

    Rows are evened as in `Setup.equilibrated_engine`. Else, with no preconditioner, all weights are
    one power of two. That changes no iterate, and keeps sums in range whatever the `scale` of A.
    """
    values, weights, is_usable = space.values, space.weights, True
    divides, plain = evens_rows and not rules.needs_hermitian, power_of_two_near(scale)
    for i in range(len(weights)):
        for k in entries(member.indptr, i):
            values[k] = member.values[k] / member.scales[i] if divides else member.values[k]
        pivot = weights.dtype.type(1.0 if divides else member.scales[i] if evens_rows else plain)
        pivot = values[member.diagonal[i]] if rules.is_jacobi else pivot
        weights[i] = 1 / pivot if pivot != 0 else math.inf
        is_usable &= np.isfinite(weights[i])
    return is_usable
