"""How fast solves go, and whether updates have left the preconditioner behind."""

import math
from collections.abc import Sequence

_FEWEST_DIGITS = 2  # a shorter solve says little about a method
_SLOWED = 2.0
# In steps for each digit: no fresh hierarchy is much faster than the first, and few are as slow as
# the second.
_BRISK, _SLOW = 2.0, 12.0


def steps_per_digit(history: Sequence[float]) -> float | None:
    """`None` if the solve was too short to tell."""
    first, last, steps = history[0], min(history), len(history) - 1
    digits = math.log10(first / last) if 0 < last <= first < math.inf else math.inf
    if digits == math.inf or (digits < _FEWEST_DIGITS and steps < _FEWEST_DIGITS * _SLOW):
        return None
    return steps / max(digits, 0.1)


class Staleness:
    """For a preconditioner whose updates keep the structure that it chose at its set-up."""

    is_updated = False
    _fresh: float | None = None  # the slowest pace before any update

    def notes(self, history: Sequence[float]) -> list[str]:
        """After a solve."""
        if (pace := steps_per_digit(history)) is None:
            return []
        if not self.is_updated:
            self._fresh = max(pace, self._fresh or 0.0)
            return []
        if pace <= (_SLOWED * max(self._fresh, _BRISK) if self._fresh else _SLOW):
            return []
        before = f", against {self._fresh:.1f} at first" if self._fresh else ""
        return [
            f"the multigrid hierarchy seems stale: a digit now takes {pace:.1f} steps{before}. "
            "update keeps the aggregates of the first matrix; set the solver up anew, or let "
            "kg.Auto decide when to"
        ]
