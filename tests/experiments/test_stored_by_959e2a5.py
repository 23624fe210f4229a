"""A config and its results from commit 959e2a5, before `norm` and nested options."""

import json
import shutil
from dataclasses import asdict

import pytest

from krylovgpu import experiments
from krylovgpu.experiments.figures import redraw
from tests.experiments.support import STORED, holds, quick_runner

FOLDER = STORED.with_name("stored_959e2a5")
SAVED = json.loads((FOLDER / "results.json").read_bytes())


@pytest.fixture
def run(monkeypatch, tmp_path):
    shutil.copytree(FOLDER, tmp_path / "out")
    return quick_runner(monkeypatch, tmp_path)


def test_the_results_open_whole():
    opened = experiments.load(FOLDER)
    assert holds(asdict(opened), SAVED)
    assert {each.status for each in opened.runs} == {"converged", "inconsistent", "error"}
    assert {each.scaled_residual for each in opened.runs} == {None}
    assert [column.converged for column in opened.runs[5].columns] == [True, True]


def test_plot_draws_them(tmp_path):
    shutil.copy(FOLDER / "results.json", tmp_path)
    paths = redraw(tmp_path, ["svg"])
    stems = {path.stem for path in paths if path.read_bytes().startswith(b"<?xml")}
    assert len(stems) == len(paths)
    assert {"poisson-solution-ones-2-D-scaling", "tige-chauffée-time", "swap-bars"} < stems


def test_the_config_gives_the_same_runs_and_statuses(run):
    fields = ["problem", "label", "settings", "checksums", "status", "dtype", "right_hand_side"]
    made = run("out/config.yaml", overwrite=True).runs
    for new, old in zip(made, SAVED["runs"], strict=True):
        assert [getattr(new, name) for name in fields] == [old[name] for name in fields]


@pytest.mark.parametrize("config", ["config.yaml", "resolved.yaml"])
def test_resume_keeps_the_runs(run, tmp_path, config):
    (tmp_path / "out" / "resolved.yaml").write_text(json.dumps(SAVED["config"]))
    resumed = run(f"out/{config}", resume=True)
    for new, old in zip(resumed.runs, SAVED["runs"], strict=True):
        assert (new.settings, new.all_solve_seconds) == (old["settings"], old["all_solve_seconds"])
