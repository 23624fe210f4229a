"""What "converged" means, and what the next run must do to get there.

A few large rows, such as boundary values set by a penalty, can fill ``‖b‖``. The residual of all
other rows is then lost in ``‖r‖ / ‖b‖``. In the scaled residual, each row counts alike.
"""

import math
from typing import NamedTuple

from krylovgpu.backends.arrays import Array
from krylovgpu.result import Status
from krylovgpu.solvers.driver.engine import Engine
from krylovgpu.solvers.driver.limits import GUARD
from krylovgpu.solvers.driver.setup import Setup
from krylovgpu.solvers.driver.true_residual import Reading

# Rounding errors vary, so a residual that is this close to the tolerance may yet fall below it.
WITHIN_LUCK = 30
# Above it, GUARD times the tolerance would pass an x that is all wrong.
LOOSE_TOLERANCE = 1e-6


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
        self.tol = tolerance / b_norm if b_norm else 0.0

    def read(self, x: Array) -> Reading:
        return self.setup.residual.read(self.b, x)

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

    def trips_guard(self, norm: float, scaled: float) -> bool:
        """Whether a residual that meets this criterion does so only by hiding some rows."""
        reached = max(norm / self.b_norm, LOOSE_TOLERANCE)
        return not scaled <= max(self.tol, GUARD * min(self.tol, reached))

    def is_lost_in_rounding(self) -> bool:
        """Whether large rows will multiply the rounding errors in `x` beyond the tolerance.

        That is foreseen from ``x ≈ D⁻¹b``. A method that follows ``‖r‖`` would get nowhere, as
        each step towards `x` raises it many times over.
        """
        if self.setup.method.needs_hermitian or not self.setup.has_uneven_rows():
            return False
        residual = self.setup.residual
        size = residual.magnitude_of_product(residual.over_scales(self.b))
        return size > max(GUARD * self.b_norm, self.tolerance / self.setup.eps)


class Scaled(Unscaled):
    """The scaled residual is at most `tol` and, if `both`, the unscaled criterion holds too.

    Runs start from the residual without its rounding errors, which would fill its norm. The `sizes`
    of a reading are the scaled residual, the norm of that vector, and the whole norm.
    """

    def __init__(self, unscaled: Unscaled, both: bool) -> None:
        super().__init__(unscaled.setup, unscaled.b, unscaled.b_norm, unscaled.tolerance)
        self._both, self._scaled_b = both, self._scaled_norm(self.b)
        self._kept = self.setup.backend.xp.empty_like(self.b)

    def read(self, x: Array) -> Reading:
        residual = self.setup.residual
        reading = residual.read(self.b, x, self._kept)
        scaled = reading.scaled or 0.0
        if residual.remove_null_part(self._kept) is not None:  # which must not dominate
            scaled = min(scaled, 2 * self._scaled_norm(self._kept) / self._scaled_b)
        return reading._replace(sizes=(scaled, residual.norm(self._kept), reading.norm))

    def verdict(self, reading: Reading) -> Status | None:
        (scaled, kept_norm, norm), tolerance = reading.sizes, self.reachable_tolerance(reading)
        if not scaled <= self.tol:
            return None
        if not self._both or norm <= tolerance:
            return Status.CONVERGED
        return Status.STAGNATED if kept_norm <= tolerance < norm / WITHIN_LUCK else None

    def start(self, reading: Reading, misses: int) -> Start:
        setup, vector, (scaled, norm, _) = self.setup, self._kept, reading.sizes
        tolerance = self.reachable_tolerance(reading) if self._both else math.inf
        cuts = [goal / now for goal, now in [(self.tol, scaled), (tolerance, norm)] if now > goal]
        if cuts:
            # The run's norm may fall faster than the one that counts; below rounding, neither does.
            least = setup.eps / max(scaled, 100 * setup.eps)
            cut = max(min(cuts) / 10 ** min(misses, 3), least)
        else:  # only rounding errors are left, and they nearly pass
            vector, norm, cut = setup.residual.vector, reading.norm, 0.5 * tolerance / reading.norm
        engine = setup.equilibrated_engine()
        is_equilibrated = engine and not setup.method.needs_hermitian
        size = (is_equilibrated and self._scaled_norm(vector)) or norm  # unless x must underflow
        dropped = reading.norm * math.sqrt(1 - min(norm / reading.norm, 1) ** 2)
        return Start(engine, vector, size, cut * size, norm, math.hypot(dropped, reading.null_part))

    def _scaled_norm(self, vector: Array) -> float:
        return self.setup.residual.norm(self.setup.residual.over_scales(vector))
