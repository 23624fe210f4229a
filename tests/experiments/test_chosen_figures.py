"""The key `figures`."""

import pytest

import krylovgpu as kg
from krylovgpu.experiments import report, storage
from krylovgpu.experiments.config.figure_kinds import KINDS
from krylovgpu.experiments.figures import figures_of, redraw
from tests.plotting.support import results_of

CONFIG = {
    "problems": {"gallery": "poisson", "shape": [[3], [4]]},
    "solvers": "cg",
    "rtol": [0.1, 0.01],
}


@pytest.mark.parametrize(
    ("typed", "kinds"),
    [
        ("ALL", KINDS),
        (None, KINDS),
        ("Bars", ["bars"]),
        (["performance_profile", "Iteration profile"], KINDS[1:3]),
        *((none, []) for none in ("None", ["none"], [], False)),
    ],
)
def test_a_config_chooses_its_figures(typed, kinds):
    assert {each.kind for each in figures_of(results_of(CONFIG | {"figures": typed}))} == set(kinds)


@pytest.mark.parametrize(("typed", "files"), [("sweep", ["rtol-sweep.png"]), ("none", [])])
def test_plot_and_the_report_honour_the_choice(typed, files, tmp_path):
    results = results_of(CONFIG | {"figures": typed})
    storage.write(results, tmp_path)
    assert [path.name for path in redraw(tmp_path, ["png"])] == files
    report.write(results, tmp_path)
    assert [path.name for path in tmp_path.glob("*.png")] == files
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == len(files)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("bar", "Did you mean 'bars'"), ("bars, time", "Write a list"), (["bars", "none"], "beside")],
)
def test_a_bad_choice_gets_its_cause(typed, cause):
    with pytest.raises(kg.InputError, match=rf"\(figures.*{cause}"):
        results_of(CONFIG | {"figures": typed})
