"""The outer loop for the members of a batch; the twin of `batch_refinement.cuh`.

It follows `solvers/driver/refinement.py` and `criteria.py`, where the reasons stand.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.batch import Ending, Rules
from krylovgpu.backends.cpu.batch import methods
from krylovgpu.backends.cpu.batch.member import (
    Member,
    Reading,
    copy,
    find_scales,
    first_asymmetry,
    is_finite,
    magnitude_of_product,
    norm,
    power_of_two_near,
    read,
    scaled_norm,
    set_up,
)
from krylovgpu.backends.cpu.batch.methods import Workspace
from krylovgpu.backends.cpu.threads import Rows, serial
from krylovgpu.backends.protocol import Goal, Outcome

Sizes: TypeAlias = tuple[float, float, float]


class Criterion(NamedTuple):
    b_norm: float
    scaled_b: float
    tolerance: float
    scale: float  # the largest magnitude in A
    is_uneven: bool  # some rows are large enough to hide the others


@serial
def _criterion(member: Member, rules: Rules) -> Criterion:
    least, greatest = find_scales(member)
    copy(member.b, member.residual)
    b_norm, scaled_b = norm(member.residual), scaled_norm(member, member.residual)
    tolerance = max(rules.rtol * b_norm, rules.atol)
    return Criterion(b_norm, scaled_b, tolerance, greatest, greatest > rules.guard * least)


@serial
def _scaled(criterion: Criterion, now: Reading) -> float:
    return now.scaled / criterion.scaled_b if 0 < criterion.scaled_b < math.inf else math.inf


@serial
def _sizes(now: Reading, is_scaled: bool) -> Sizes:
    """A run has gained if any of them has fallen; the best iterate has the least."""
    return (now.scaled, now.kept_norm, now.norm) if is_scaled else (now.norm, now.norm, now.norm)


@serial
def _starts_scaled(member: Member, rules: Rules, criterion: Criterion, now: Reading) -> bool:
    """If asked to, or if large rows will multiply the rounding errors beyond the tolerance."""
    may_be_lost = rules.is_guarded and criterion.is_uneven and not rules.needs_hermitian
    if not may_be_lost or now.norm <= criterion.tolerance:
        return rules.is_scaled
    limit = max(rules.guard * criterion.b_norm, criterion.tolerance / rules.eps)
    return magnitude_of_product(member) > limit


@serial
def _trips_guard(rules: Rules, criterion: Criterion, now: Reading) -> bool:
    tol = criterion.tolerance / criterion.b_norm
    reached = max(now.norm / criterion.b_norm, rules.loose_tolerance)
    return not _scaled(criterion, now) <= max(tol, rules.guard * min(tol, reached))


@serial
def _verdict(rules: Rules, criterion: Criterion, now: Reading, is_scaled: bool) -> Ending:
    tolerance = criterion.tolerance
    if not math.isfinite(now.norm):
        return Ending.NON_FINITE
    if is_scaled and not _scaled(criterion, now) <= tolerance / criterion.b_norm:
        return Ending.NOT_YET
    if rules.is_scaled or now.norm <= tolerance:
        return Ending.CONVERGED
    is_rounding = is_scaled and now.kept_norm <= tolerance < now.norm / rules.within_luck
    return Ending.STAGNATED if is_rounding else Ending.NOT_YET


@serial
def _failure(
    rules: Rules, outcome: Outcome, steps: int, is_worse: bool, fruitless: int, breakdowns: int
) -> Ending:
    if outcome == Outcome.DIVERGED:
        return Ending.DIVERGED
    if outcome == Outcome.INDEFINITE:
        return Ending.INDEFINITE
    if outcome == Outcome.NON_FINITE:
        return Ending.NON_FINITE
    if steps >= rules.maxiter:
        return Ending.BREAKDOWN if is_worse and breakdowns > 0 else Ending.MAX_ITERATIONS
    if fruitless - breakdowns >= rules.most_fruitless_runs:
        return Ending.STAGNATED
    return Ending.BREAKDOWN if breakdowns >= rules.most_fruitless_breakdowns else Ending.NOT_YET


@serial
def _aim(
    rules: Rules, criterion: Criterion, now: Reading, is_scaled: bool, misses: int
) -> tuple[float, bool]:
    """By what factor the next run must cut its residual, and whether that is `kept`."""
    tolerance, scaled = criterion.tolerance, _scaled(criterion, now)
    if not is_scaled:
        return max(0.7 * tolerance / now.norm, 0.01) if misses else tolerance / now.norm, False
    tol = tolerance / criterion.b_norm
    cut = tol / scaled if scaled > tol else 1.0
    if rules.is_guarded and now.kept_norm > tolerance:
        cut = min(cut, tolerance / now.kept_norm)
    if cut == 1:  # only rounding errors are left, and they nearly pass
        return 0.5 * tolerance / now.norm, False
    return max(cut / 10.0 ** min(misses, 3), rules.eps / max(scaled, 100 * rules.eps)), True


@serial
def _start(member: Member, space: Workspace, vector: Array, divides: bool) -> tuple[float, float]:
    """r = vector / unit, or D⁻¹ times that, and d = 0. Returns the unit, and the norm of r."""
    size = scaled_norm(member, vector) if divides else norm(vector)
    unit = power_of_two_near(size)
    for i in range(len(vector)):
        space.vectors[0, i] = (member.spare[i] if divides else vector[i]) * (1 / unit)
        space.vectors[1, i] = 0
    return unit, size / unit


@cache
def kernel_for(method: str) -> Callable[..., None]:
    """Only the method that is asked for gets compiled."""
    iterate = methods.BY_NAME[method]

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{method}"  # Numba tells builds apart by name
        return serial(function)

    @compiled
    def refine(
        member: Member,
        space: Workspace,
        rules: Rules,
        criterion: Criterion,
        now: Reading,
        is_scaled: bool,
        steps: int,
    ) -> tuple[Ending, Reading, int]:
        """From `x`, which is in `best` too and reads `now`. Returns the reading of `best`."""
        evens_rows = is_scaled and criterion.is_uneven
        is_usable = set_up(member, space, rules, evens_rows, criterion.scale)
        least, outcome = now, Outcome.RUNNING
        first = lows = sizes = _sizes(now, is_scaled)
        misses = fruitless = breakdowns = np.int64(0)
        ending = _verdict(rules, criterion, now, is_scaled)
        while ending == Ending.NOT_YET:
            ending = _failure(rules, outcome, steps, sizes > first, fruitless, breakdowns)
            if ending == Ending.MAX_ITERATIONS:
                break
            if ending != Ending.NOT_YET or not is_usable:
                return Ending.BREAKDOWN if ending == Ending.NOT_YET else ending, least, steps
            cut, is_kept = _aim(rules, criterion, now, is_scaled, misses)
            vector = member.kept if is_kept else member.residual
            unit, size = _start(member, space, vector, evens_rows and not rules.needs_hermitian)
            if size == 0:  # x would have to underflow
                return Ending.STAGNATED, least, steps
            limit = min(rules.maxiter - steps, rules.restart or rules.maxiter)
            goal = Goal(max(cut, rules.eps) * size, size / rules.eps, limit)
            outcome, taken = iterate(space, goal, rules.eps)
            is_usable = taken > 0  # else the same start would fail in the same way
            steps, misses = steps + taken, misses + (outcome == Outcome.TARGET)
            for i in range(len(member.x)):
                member.x[i] += unit * space.vectors[1, i]
            now = read(member, rules, criterion.scaled_b)
            sizes, is_miss = _sizes(now, is_scaled), outcome == Outcome.TARGET
            gain = rules.gain_after_missed_target if is_miss else rules.gain_otherwise
            if sizes[0] < gain * lows[0] or sizes[1] < gain * lows[1] or sizes[2] < gain * lows[2]:
                fruitless = breakdowns = np.int64(0)
            else:
                fruitless, breakdowns = fruitless + 1, breakdowns + (outcome == Outcome.BREAKDOWN)
            lows = min(lows[0], sizes[0]), min(lows[1], sizes[1]), min(lows[2], sizes[2])
            if math.isfinite(now.norm) and sizes < _sizes(least, is_scaled):
                copy(member.x, member.best)
                least = now
            ending = _verdict(rules, criterion, now, is_scaled)
        if ending == Ending.NON_FINITE:
            return ending, least, steps
        copy(member.x, member.best)
        return ending, now, steps

    @compiled
    def solve_members(
        members: Rows,
        pattern: tuple[Array, Array, Array, Array],
        values: Array,
        b: Array,
        x: Array,
        figures: Array,
        vectors: tuple[Array, Array, Array, Array, Array],
        space: Workspace,
        rules: Rules,
    ) -> None:
        """`x` comes in as the starting guess, and `figures` as zeros."""
        for m in range(*members):
            if space.stop[0]:
                return
            member = Member(*pattern, values[m], b[m], x[m], *vectors)
            copy(member.best, member.x)
            if not is_finite(member):
                figures[0, m] = Ending.NON_FINITE_INPUT.value
                continue
            entry = first_asymmetry(member, rules.asymmetry) if rules.checks_hermitian else -1
            if entry >= 0:
                figures[0, m], figures[1, m] = Ending.ASYMMETRIC_INPUT.value, entry
                continue
            criterion = _criterion(member, rules)
            if criterion.b_norm == 0:
                copy(member.b, member.best)
                continue
            now, steps = read(member, rules, criterion.scaled_b), np.int64(0)
            is_scaled = _starts_scaled(member, rules, criterion, now)
            while True:
                ending, now, steps = refine(member, space, rules, criterion, now, is_scaled, steps)
                may_trip = rules.is_guarded and not is_scaled and ending == Ending.CONVERGED
                if not (may_trip and _trips_guard(rules, criterion, now)):
                    break
                is_scaled = True
            figures[0, m], figures[1, m] = ending.value, steps
            figures[2, m], figures[3, m] = now.norm / criterion.b_norm, _scaled(criterion, now)

    return solve_members
