"""Time limits. A run that must overrun never ends, so no test depends on the machine's speed."""

import ctypes
import math
import os
import time
from dataclasses import dataclass

import numba
import pytest
from numba.extending import overload

import krylovgpu as kg
from krylovgpu import experiments, preconditioners
from krylovgpu.experiments.config.plan import read_plan
from krylovgpu.experiments.stopwatch import Stopwatch
from krylovgpu.solvers.driver.observer import Observer
from tests.experiments.support import POISSON, quick_runner

CONFIG = {"problems": POISSON, "solvers": "cg", "figures": "none"}


@dataclass(frozen=True, repr=False)
class Stuck(kg.Jacobi):
    """A child process imports it from here."""

    where: str = "set-up"

    def _set_up(self, backend, csr):
        if self.where == "solve":  # once the first steps are in the history
            Observer.report = lambda *arguments: time.sleep(1000)
            return super()._set_up(backend, csr)
        time.sleep(0.1)  # so that the last look does not find a kernel loading
        return (ctypes.PyDLL(None) if self.where == "lock" else time).sleep(1000)


def limits(**keys):
    return [case.time_limit for case in read_plan(CONFIG | keys).cases]


@pytest.mark.parametrize(
    "typed",
    [90, "90s", "90 S", "1.5 min", "1 min 30 s", "1m30s", "9e4 ms", "0:01:30", "0.025 hours"],
)
def test_durations_are_read_as_people_write_them(typed):
    assert limits(time_limit=typed) == [pytest.approx(90)]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("0 s", "For no limit, write none"),
        ("-3", "above zero"),
        ("2 minuts", "Did you mean 'minutes'"),
        ("1:30", "minutes or hours"),
        ("1,5 s", "decimal point"),
        ("[1, 2]", "one duration"),
    ],
)
def test_a_bad_duration_gets_its_place_and_cause(typed, cause, tmp_path):
    (path := tmp_path / "c.yaml").write_text(f"solvers: cg\ntime_limit: {typed}")
    with pytest.raises(kg.InputError, match=f"line 2, column 13.*{cause}"):
        read_plan(path)


def test_entries_override_the_top_and_the_least_of_theirs_holds():
    sizes = {3: {}, 4: {"time_limit": 50}, 5: {"time_limit": "none"}}
    keys = {
        "problems": [{"gallery": "poisson", "shape": n} | own for n, own in sizes.items()],
        "preconditioners": ["jacobi", {"type": "lu", "time_limit": 70}],
        "time_limit": 10,
    }
    expected = [10, 70, 50, 50, math.inf, 70]
    assert limits(**keys) == limits(**read_plan(CONFIG | keys).resolved) == expected
    assert limits(solvers=[{"type": "auto", "time_limit": 2}, "cg"]) == [2, math.inf]


@pytest.mark.skipif(os.name != "posix", reason="calls the C library's sleep")
def test_a_run_is_ended_wherever_it_is_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.setitem(preconditioners.BY_NAME, "stuck", Stuck)
    stuck = {"type": "stuck", "where": ["set-up", "lock", "solve"], "time_limit": "0.5 s"}
    config = CONFIG | {"preconditioners": [stuck, "jacobi"], "devices": "cpu"}
    setup, lock, solve, last = experiments.run(config, tmp_path, progress=False).runs
    for run, where in [(setup, "the set-up"), (lock, "one long call"), (solve, "the solve")]:
        assert (run.status, run.converged, run.time_limit) == ("time_limit", False, 0.5)
        assert run.reason.endswith(where)
    assert (setup.iterations, setup.rows, setup.setup_seconds > 0.5) == (None, 36, True)
    assert solve.history == pytest.approx(last.history[:4])
    assert (solve.iterations, solve.residual) == (3, solve.history[-1])
    assert (last.converged, last.time_limit) == (True, None)


def test_the_device_serves_the_run_after_one_that_was_ended(tmp_path, monkeypatch, device):
    monkeypatch.setitem(preconditioners.BY_NAME, "stuck", Stuck)
    stuck = {"type": "stuck", "where": "solve", "time_limit": "2 s"}
    config = CONFIG | {"preconditioners": [stuck, "jacobi"], "devices": device}
    ended, last = experiments.run(config, tmp_path, progress=False).runs
    assert (ended.status, last.status) == ("time_limit", "converged")
    assert ended.reason.endswith("the solve")
    assert last.device.startswith(device)


def test_compiling_is_not_charged():
    def helper():
        raise NotImplementedError

    @overload(helper)
    def slow_to_compile():
        time.sleep(1)
        return lambda: 7

    stopwatch = Stopwatch(lambda seconds: None, pytest.fail)
    began = time.monotonic()
    with stopwatch.limit(1000.0):
        assert numba.njit(lambda: helper())() == 7
        time.sleep(0.3)
    assert stopwatch.seconds < time.monotonic() - began - 0.9


def test_resume_makes_a_late_run_again_only_with_more_time(monkeypatch, tmp_path):
    run = quick_runner(monkeypatch, tmp_path)
    run(CONFIG | {"solvers": ["cg", "minres"]})  # compiles
    (late,) = run(CONFIG | {"time_limit": 1e-8}, overwrite=True).runs
    assert (late.status, late.converged) == ("time_limit", False)
    for limit in (1e-8, 1e-9):
        assert run(CONFIG | {"time_limit": limit}, resume=True).runs == [late]
    (done,) = run(CONFIG | {"time_limit": "1 h"}, resume=True).runs
    assert (done.status, done.time_limit) == ("converged", 3600)

    grown = CONFIG | {"solvers": ["cg", "minres"], "time_limit": 1e-9}
    kept, late = run(grown, resume=True).runs
    assert (kept, late.status) == (done, "time_limit")
    assert run(grown | {"exclude": "minres"}, resume=True).runs == [done]
    with pytest.raises(kg.InputError, match="no longer asks for"):
        run(grown | {"exclude": "cg"}, resume=True)
