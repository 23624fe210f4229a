"""The benchmark's applications suite: its search for a peer's best setting, and its tables."""

import math
import os
import pickle
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import skfem
from skfem.models.elasticity import linear_elasticity

import krylovgpu as kg
from benchmarks.applications.solids import stiffness
from benchmarks.contest import cases, suite, tables, tuning
from benchmarks.contest.hypre import Hypre


class ScriptedPeer:
    """A setting says how many steps it needs. A step takes a millisecond, as does set-up."""

    rtol = 1e-8

    def __init__(self):
        self.clock = self.steps = 0

    def set_up(self, setting):
        self.setting = setting
        self.clock += 1e-3

    def solve(self, rtol, most_steps, from_zero):
        self.steps *= not from_zero
        # Its own residual meets the tolerance `early` steps before the true one.
        needed = self.setting["steps"] - self.setting.get("early", 0) * from_zero
        taken = min(most_steps, needed - self.steps)
        self.steps += taken
        self.clock += 1e-3 * taken
        return taken

    def release(self):
        pass

    def residual(self):
        return 1e-9 if self.steps >= self.setting["steps"] else 1e-3

    def seconds_of(self, work):
        began, answer = self.clock, work()
        return self.clock - began, answer


def fastest(*arguments):
    return tuning.fastest(partial(tuning.trial, ScriptedPeer()), *arguments)


def test_the_fastest_setting_wins_and_a_slow_one_is_cut_short():
    best = fastest([{"steps": 50}, {"steps": 20, "mark": 1}, {"steps": 900}], [{"steps": 19}])
    assert best["setting"] == {"steps": 19, "mark": 1}
    assert best["tried"][2]["failure"] == "slower"
    assert best["tried"][2]["iterations"] < 50


def test_a_peer_that_stops_early_goes_on_and_pays_for_it():
    best = fastest([{"steps": 30, "early": 5}])
    assert (best["iterations"], best["solve_seconds"]) == (30, pytest.approx(0.03))


def test_a_peer_that_never_converges_fails():
    assert fastest([{"steps": 10**6}])["failure"] == "unconverged"


def test_the_mean_is_against_the_fastest_peer_that_finished():
    def run(seconds, **more):
        times = {f"{part}_seconds": seconds for part in ("setup", "solve", "update")}
        return {**times, "iterations": 1, "residual": 0.0, **more}

    ours = run(1.0, system="s", method="m", tolerance=1e-8, peak_bytes=None)
    failed = {"name": "b", "failure": "unconverged"}
    rows = [
        ours | {"peers": [run(2.0, name="a"), run(5.0, name="b")]},
        ours | {"peers": [run(8.0, name="a"), failed]},
        ours | {"peers": [failed]},
        ours | {"peers": []},
        ours | {"peers": [run(9.0, name="a")], "failure": "", "residual": math.inf},
    ]
    (mean,) = (line for line in tables.render(rows).splitlines() if "mean" in line)
    assert "of 2, without 1 unsolved" in mean
    assert mean.count("4.00×") == 2


@pytest.fixture
def cache(tmp_path):
    """A folder in which a tiny solid stands for one of the applications."""
    A, nodes = kg.gallery.elasticity((8, 6, 6)), kg.gallery.elasticity_nodes((8, 6, 6))
    fields = {"A": A, "b": np.ones(A.shape[0]), "coordinates": nodes, "block_size": 3}
    (tmp_path / "rubber-small.pkl").write_bytes(pickle.dumps(fields))
    return tmp_path


def test_a_solid_from_the_cache_runs_with_and_without_its_coordinates(cache):
    rows = list(suite.measure("cpu", None, suite.Options(["rubber"], cache)))
    assert [row["rows"] for row in rows] == [864, 864]
    assert all(row["residual"] <= 1e-8 for row in rows)
    assert "no coordinates" in tables.render(rows)


def test_an_application_is_built_into_the_cache(tmp_path):
    (case,) = cases.prepare(["power-grid"], tmp_path, large=False)
    assert case.path == tmp_path / "power-grid-small.pkl"
    assert case.load()["A"].indices.dtype == np.int32


def test_a_file_that_is_not_hypre_is_refused():
    with pytest.raises(SystemExit, match="cannot load it"):
        next(suite.measure("cpu", None, suite.Options(hypre=Path(__file__))))


@pytest.mark.skipif(
    "KRYLOVGPU_TEST_HYPRE" not in os.environ, reason="set it to a CPU build of hypre's library"
)
def test_a_crash_of_hypre_costs_one_setting(cache):
    (case,) = cases.prepare(["rubber"], cache, large=False)
    with closing(Hypre(Path(os.environ["KRYLOVGPU_TEST_HYPRE"]), "cpu")) as hypre:
        hypre._process.kill()
        best = hypre(case)
    assert "process ended" in best["tried"][0]["failure"]
    assert best["residual"] <= 1e-8


@pytest.mark.parametrize("element", [skfem.ElementTetP1(), skfem.ElementTetP2()], ids=["P1", "P2"])
def test_the_solids_stiffness_is_that_of_scikit_fem(element):
    mesh = skfem.MeshTet.init_ball(1)
    vectors = skfem.Basis(mesh, skfem.ElementVector(element))
    expected = linear_elasticity(3.0, 2.0).assemble(vectors)
    assert abs(stiffness(skfem.Basis(mesh, element), 3.0, 2.0) - expected).max() < 1e-13


def test_a_run_with_no_update_has_a_table():
    run = {"setup_seconds": 1.0, "solve_seconds": 1.0, "iterations": 9, "residual": 0.0}
    peer = run | {"name": "GAMG", "setup_seconds": 5.0}
    assert "3.00×" in tables.render([run | {"system": "d7", "tolerance": 1e-8, "peers": [peer]}])
