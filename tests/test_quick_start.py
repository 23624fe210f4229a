"""The quick start needs no extra, and the `pyamg` key needs only its own."""

import sys

import numpy as np
import pytest
import yaml

import krylovgpu as kg
from tests.experiments.support import POISSON, quick_runner
from tests.support import ROOT

PYAMG_CONFIG = """
problems:
  - pyamg: [bar, airfoil, knot]
  - pyamg: local_disc_galerkin_diffusion
    name: galerkin
solvers: [cg, bicgstab]
preconditioners: [none, jacobi, ic0, amg]
rtol: 1e-8
repeats: 5
"""


@pytest.fixture
def run(monkeypatch, tmp_path):
    return quick_runner(monkeypatch, tmp_path)


@pytest.fixture
def without_pyamg(monkeypatch):
    for name in ["pyamg", *(name for name in sys.modules if name.startswith("pyamg."))]:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.usefixtures("without_pyamg")
def test_the_quick_start_converges_without_pyamg(run):
    """At half the width, to be quick; .ci/check_package.py runs it as it is."""
    config = yaml.safe_load((ROOT / "configs/quick-start.yaml").read_text("utf-8"))
    for problem in config["problems"]:
        size = "m" if "m" in problem else "shape"
        problem[size] = np.array(problem[size]) // 2
    results = run(config)
    assert [each.status for each in results.runs] == ["converged"] * 16
    chosen = [each.method for each in results.runs if each.label == "auto"]
    assert len(chosen) == 4
    assert len(set(chosen)) >= 3


def test_pyamgs_examples_are_problems(run, tmp_path):
    (tmp_path / "config.yaml").write_text(PYAMG_CONFIG)
    results = run("config.yaml")
    assert [each.status for each in results.runs] == ["converged"] * 32
    assert (results.runs[0].problem, results.runs[0].rows) == ("bar", 600)


@pytest.mark.usefixtures("without_pyamg")
def test_without_pyamg_its_key_is_refused_before_any_run(run, tmp_path):
    with pytest.raises(kg.InputError, match=r"needs PyAMG.*pip install '\.\[pyamg\]'"):
        run({"problems": [POISSON, {"pyamg": "bar"}], "solvers": "cg"})
    assert not list(tmp_path.iterdir())
