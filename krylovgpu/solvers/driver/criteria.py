"""What "converged" means, and what the next run must do to get there.

A few large rows, such as boundary values set by a penalty, can fill ``‖b‖``. The residual of all
other rows is then lost in ``‖r‖ / ‖b‖``. In the scaled residual, each row counts alike.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from krylovgpu.backends.arrays import Array
from krylovgpu.result import Status
from krylovgpu.solvers.driver.engine import Engine
from krylovgpu.solvers.driver.limits import GUARD
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.true_residual import ScaledResidual, TrueResidual

# Rounding errors vary, so a residual that is this close to the tolerance may yet fall below it.
_WITHIN_LUCK = 30
# Above it, GUARD times the tolerance would pass an x that is all wrong.
_LOOSE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Reading:
    """The true residual of one iterate. Its `norm` leaves out its part in the null space."""

    norm: float
    null_part: float

    @property
    def sizes(self) -> tuple[float, ...]:
        """A run has gained if any of them has fallen; the best iterate has the least, in order."""
        return (self.norm,)


class Start(NamedTuple):
    """A run solves ``A d = vector``, until its own norm of that has fallen from `size` to `target`.

    `norm` is that of `vector`, and `rest` that of the part of the residual that it leaves out.
    """

    engine: Engine | None  # unless the usual one will do
    vector: Array
    size: float
    target: float
    norm: float
    rest: float


class Unscaled:
    """``‖r‖ ≤ tolerance``"""

    def __init__(self, setup: Setup, b: Array, b_norm: float, tolerance: float) -> None:
        self.setup, self.b, self.b_norm, self.tolerance = setup, b, b_norm, tolerance

    def read(self, x: Array | None) -> Reading:
        return Reading(*self.setup.residual.form(self.b, x, self.b_norm))

    def verdict(self, reading: Reading) -> Status | None:
        return Status.CONVERGED if reading.norm <= self.reachable_tolerance(reading) else None

    def start(self, reading: Reading, misses: int) -> Start:
        """From the last reading. So many runs have met their target, but not the tolerance."""
        norm, tolerance = reading.norm, self.reachable_tolerance(reading)
        # After a miss, aim past the tolerance, but look again soon: it may be out of reach.
        target = max(0.7 * tolerance, norm / 100) if misses else tolerance
        return Start(None, self.setup.residual.vector, norm, target, norm, reading.null_part)

    def reachable_tolerance(self, reading: Reading) -> float:
        """What the part in the null space leaves of the tolerance, if that is worth trying for."""
        share = reading.null_part / self.tolerance if self.tolerance else 0.0
        return self.tolerance * (math.sqrt(1 - share**2) if share < 0.9999 else 1)

    def is_lost_in_rounding(self) -> bool:
        """Whether large rows will multiply the rounding errors in `x` beyond the tolerance.

        That is foreseen from ``x ≈ D⁻¹b``. A method that follows ``‖r‖`` would get nowhere, as
        each step towards `x` raises it many times over.
        """
        if self.setup.is_hermitian or not self.setup.has_uneven_rows():
            return False
        residual = self.setup.residual
        size = residual.magnitude_of_product(residual.over_scales(self.b))
        return size > max(GUARD * self.b_norm, self.tolerance / self.setup.eps)


@dataclass(frozen=True)
class ScaledReading(Reading):
    """`kept` is the residual without its rounding errors and its part in the null space."""

    scaled_residual: float  # with the part in the null space, as the user sees it
    kept: ScaledResidual
    source: TrueResidual

    @property
    def distance(self) -> float:
        """The scaled residual, unless that is mostly null space, which no `x` removes."""
        return min(self.scaled_residual, 2 * self.kept.relative)

    @cached_property
    def kept_norm(self) -> float:
        return self.source.norm(self.kept.vector)

    @property
    def sizes(self) -> tuple[float, ...]:
        return self.distance, self.kept_norm, self.norm


class Scaled:
    """The scaled residual is at most `tol` and, if `both`, the unscaled criterion holds too.

    Runs start from the residual without its rounding errors, which would fill its norm.
    """

    def __init__(self, unscaled: Unscaled, both: bool) -> None:
        self._unscaled, self._both, self._setup = unscaled, both, unscaled.setup
        self.tol = unscaled.tolerance / unscaled.b_norm

    def read(self, x: Array) -> ScaledReading:
        return self.complete(self._unscaled.read(x), x)

    def complete(self, reading: Reading, x: Array) -> ScaledReading:
        """The last unscaled reading, which was of `x`."""
        residual = self._setup.residual
        kept = whole = residual.scaled(self._unscaled.b, x)
        if residual.projector:
            residual.projector.apply(kept.vector, kept.vector)
            size = residual.norm(residual.over_scales(kept.vector))
            kept = kept._replace(relative=size / kept.b_norm)
        return ScaledReading(reading.norm, reading.null_part, whole.relative, kept, residual)

    def trips_guard(self, reading: ScaledReading) -> bool:
        """Whether a residual that meets the unscaled criterion does so only by hiding some rows."""
        reached = max(reading.norm / self._unscaled.b_norm, _LOOSE_TOLERANCE)
        return not reading.distance <= max(self.tol, GUARD * min(self.tol, reached))

    def verdict(self, reading: ScaledReading) -> Status | None:
        if not reading.distance <= self.tol:
            return None
        tolerance = self._unscaled.reachable_tolerance(reading)
        if not self._both or reading.norm <= tolerance:
            return Status.CONVERGED
        is_rounding = reading.kept_norm <= tolerance < reading.norm / _WITHIN_LUCK
        return Status.STAGNATED if is_rounding else None

    def start(self, reading: ScaledReading, misses: int) -> Start:
        setup, residual, kept = self._setup, self._setup.residual, reading.kept
        vector, norm, scaled_norm = kept.vector, reading.kept_norm, kept.relative * kept.b_norm
        tolerance = self._unscaled.reachable_tolerance(reading) if self._both else math.inf
        cuts = [
            goal / now
            for goal, now in [(self.tol, reading.distance), (tolerance, norm)]
            if now > goal
        ]
        if cuts:
            # The run's norm may fall faster than the one that counts; below rounding, neither does.
            cut = max(min(cuts) / 10 ** min(misses, 3), min(0.01, setup.eps / kept.relative))
        else:  # only rounding errors are left, and they nearly pass
            vector, norm, cut = residual.vector, reading.norm, 0.5 * tolerance / reading.norm
            scaled_norm = residual.norm(residual.over_scales(vector))
        engine = setup.equilibrated_engine()
        size = scaled_norm if engine and not setup.is_hermitian else norm
        dropped = reading.norm * math.sqrt(1 - min(norm / reading.norm, 1) ** 2)
        return Start(engine, vector, size, cut * size, norm, math.hypot(dropped, reading.null_part))
