"""Find a peer's fastest setting on one system, spending little time on the slow ones.

PETSc's environment imports this too, so it needs only the standard library.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

Setting = dict[str, Any]
Run = dict[str, Any]

_MOST_STEPS = 1000
_MOST_SECONDS = 30.0  # while no setting has converged
_PROBE_STEPS = 3
_MARGIN = 1.3  # a single timing is noisy, so a setting gets this much longer than the best took
_RESTARTS = 3
_REPEATS = 3


class Peer(Protocol):
    """Another library, with a system assembled in it."""

    rtol: float

    def set_up(self, setting: Setting) -> None: ...

    def solve(self, rtol: float, most_steps: int, from_zero: bool) -> int:
        """The number of steps that it took."""

    def release(self) -> None:
        """Undo `set_up`."""

    def residual(self) -> float:
        """The true one, by SciPy's or CuPy's product."""

    def seconds_of(self, work: Callable[[], Any]) -> tuple[float, Any]: ...


def fastest(
    attempt: Callable[[Setting, float, int], Run],
    settings: Sequence[Setting],
    variations: Sequence[Setting] = (),
) -> Run:
    """Try each setting once, then each variation on the best so far, and time the best properly.

    `attempt` takes the arguments of `trial` that follow the peer. If no setting reaches the
    tolerance, the answer has only `failure` and `tried`.
    """
    tried: list[Run] = []

    def add(setting: Setting) -> None:
        budget = min([_MOST_SECONDS, *(_MARGIN * total(run) for run in tried)])
        tried.append(attempt(setting, budget, 1))

    for setting in settings:
        add(setting)
    for variation in variations:
        add(min(tried, key=total)["setting"] | variation)
    for best in sorted((run for run in tried if "failure" not in run), key=total):
        if "failure" not in (run := attempt(best["setting"], math.inf, _REPEATS)):
            return run | {"tried": tried}
    return {"failure": tried[0].get("failure", "did not repeat"), "tried": tried}


def total(run: Run) -> float:
    return math.inf if "failure" in run else run["setup_seconds"] + run["solve_seconds"]


def trial(peer: Peer, setting: Setting, budget: float, repeats: int) -> Run:
    """Warm median times, or a `failure` if the tolerance is not met in about `budget` seconds."""
    setups = []
    for _ in range(1 + repeats):
        peer.release()
        setups.append(peer.seconds_of(partial(peer.set_up, setting))[0])
    # The first set-up fills the allocator's cache, and the first step prepares the products.
    run: Run = {"setting": setting, "setup_seconds": statistics.median(setups[1:])}
    if run["setup_seconds"] > budget:
        return run | {"failure": "slower"}
    peer.solve(peer.rtol, 1, True)
    probe, _ = peer.seconds_of(partial(peer.solve, peer.rtol, _PROBE_STEPS, True))
    # CG applies the preconditioner once before its first step.
    affordable = (budget - run["setup_seconds"]) / (probe / (_PROBE_STEPS + 1))
    most_steps = math.ceil(min(affordable, _MOST_STEPS))
    solves, steps, residuals = zip(*(_solve(peer, most_steps) for _ in range(repeats)), strict=True)
    run |= {
        "solve_seconds": statistics.median(solves),
        "iterations": steps[-1],
        "residual": max(residuals),
    }
    if all(residual <= peer.rtol for residual in residuals):
        return run
    return run | {"failure": "slower" if most_steps <= steps[-1] < _MOST_STEPS else "unconverged"}


def _solve(peer: Peer, most_steps: int) -> tuple[float, int, float]:
    """The peers stop on a recurrence's residual. They may go on if the true one lags behind it."""
    seconds, steps = 0.0, 0
    for restart in range(1 + _RESTARTS):
        rtol = peer.rtol / 2 if restart else peer.rtol
        took, more = peer.seconds_of(partial(peer.solve, rtol, most_steps - steps, not restart))
        seconds, steps, residual = seconds + took, steps + more, peer.residual()
        if not peer.rtol < residual < 1 or steps >= most_steps:
            break
    return seconds, steps, residual
