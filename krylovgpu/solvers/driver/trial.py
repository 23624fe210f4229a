"""A solve that a judge may end early. It is asked at steps that depend on no clock."""

from krylovgpu.solvers.driver.limits import Judge

_UNLIMITED = 2**61


class Trial:
    def __init__(self, judge: Judge | None) -> None:
        self._judge, self._distances = judge, list[float]()
        self._next_look, self._is_dropped = 0, False

    def record(self, norms: list[float], target: float, is_start: bool = False) -> None:
        if self._judge and not (is_start and self._distances):
            self._distances += [norm / target for norm in norms]

    def leeway(self) -> int:
        """The steps until the next look, or 0 if the judge has had enough."""
        if not (self._judge and self._distances):
            return _UNLIMITED
        steps = len(self._distances) - 1
        if steps >= self._next_look and not self._is_dropped:
            more = self._judge(self._distances)
            self._next_look, self._is_dropped = steps + more, not more
        return 0 if self._is_dropped else self._next_look - steps
