"""What a reader of the figures relies on, checked from their geometry."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import krylovgpu as kg
from krylovgpu.experiments.figures import figures_of
from tests.plotting.support import assert_nothing_is_covered, laid_out, results_of, tick_labels

SIZES = {"name": "p", "gallery": "poisson", "shape": [[4, 4], [8, 8], [32, 32]]}
ONE = {"name": "p", "gallery": "poisson", "shape": [4, 4]}
PROFILE = "performance-profile"


def with_methods(count, name="m", **keys):
    solvers = [{"type": "cg", "name": f"{name} {k}"} for k in range(count)]
    return {"problems": SIZES, "solvers": solvers} | keys


@pytest.mark.parametrize(
    ("count", "name"), [(2, "m"), (12, "a $method_ of middling length"), (7, "W" * 300)]
)
def test_legends_and_labels_cover_nothing(count, name):
    results = results_of(with_methods(count, name), lambda k: 10.0 ** (k % 5 - 3))
    for stem in {figure.kind: figure.stem for figure in figures_of(results)}.values():
        figure = laid_out(results, stem)
        assert_nothing_is_covered(figure)
        if legend := figure.axes[0].get_legend():
            assert len({text.get_text() for text in legend.get_texts()}) == count


@pytest.mark.parametrize("count", [1, 4, 30])
@pytest.mark.parametrize("is_ours", [True, False])
def test_from_python_too_a_legend_covers_no_curve(count, is_ours):
    runs = results_of(with_methods(count, problems=ONE)).runs
    ax = kg.plot_convergence(runs, None if is_ours else Figure().add_subplot(), against="time")
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    for line in ax.lines:
        assert not line.get_transform().transform_path(line.get_path()).intersects_bbox(box, False)
    if is_ours:
        assert_nothing_is_covered(ax.figure)
        pyplot.close(ax.figure)


@pytest.mark.parametrize(("ratio", "scale"), [(1.1, "linear"), (100, "log")])
def test_times_that_span_decades_get_a_log_axis(ratio, scale):
    results = results_of(with_methods(2), lambda k: ratio ** (k % 2))
    for stem in ["p-shape-4x4-time", "p-shape-4x4-bars", "overview"]:
        assert laid_out(results, stem).axes[0].get_xscale() == scale
    assert laid_out(results, "p-2-D-scaling").axes[0].get_yscale() == scale
    (ax,) = laid_out(results, "p-shape-4x4-bars").axes
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches[1::2]]
    assert ends == pytest.approx([1, ratio])
    assert ax.get_xlim()[0] < 1 < ratio < ax.get_xlim()[1]


def test_a_profile_stays_within_0_and_100_percent():
    config = with_methods(12, exclude={"problem": {"shape": "32x32"}, "solver": "m 1"})
    (ax,) = laid_out(results_of(config), PROFILE).axes
    assert ax.get_ylim() == (0, 1)
    drawn = [
        (line.get_transform() - ax.transAxes).transform(line.get_xydata()) for line in ax.lines
    ]
    heights = np.concatenate(drawn)[:, 1]
    assert heights.min() == pytest.approx(0, abs=1e-9)
    assert heights.max() == pytest.approx(1)
    assert len({points[-1, 1] for points in drawn}) == 12
    assert ax.lines[1].get_label() == "m 1 (not run on 1 of 3)"
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(2 / 3)


def test_sizes_are_drawn_by_rows():
    times, steps = laid_out(results_of(with_methods(1)), "p-2-D-scaling").axes
    assert times.lines[0].get_xydata() == pytest.approx(np.array([[16, 1], [64, 1.1], [1024, 1.2]]))
    assert (steps.lines[0].get_ydata().tolist(), steps.get_xscale()) == ([2, 3, 4], "log")


@pytest.mark.parametrize(
    ("keys", "option", "scale", "ticks", "label"),
    [
        (
            {"solvers": {"type": "gmres", "restart": [50, 30, 20]}},
            "restart",
            "linear",
            "20 30 50",
            "gmres",
        ),
        ({"rtol": [1e-2, 1e-8]}, "rtol", "log", "1e-08 0.01", "gmres"),
        ({"atol": [0, 1e-6, 1e-2]}, "atol", "symlog", "0 1e-06 0.01", "gmres"),
        ({"maxiter": [5, "none"]}, "maxiter", "linear", "5 none", "gmres"),
        (
            {"preconditioners": {"type": "ic0", "ordering": ["rcm", "auto"]}},
            "ordering",
            "linear",
            "rcm auto",
            "gmres + ic0",
        ),
        (
            {
                "preconditioners": {
                    "type": "cg",
                    "preconditioner": {"type": "amg", "sweeps": [1, 2]},
                }
            },
            "sweeps",
            "linear",
            "1 2",
            "gmres + cg(preconditioner=amg)",
        ),
        (
            {"problems": ONE | {"gallery": "anisotropic", "ratio": [1, 1000]}},
            "ratio",
            "log",
            "1 1000",
            "gmres",
        ),
    ],
)
def test_a_swept_option_is_an_axis(keys, option, scale, ticks, label):
    results = results_of({"problems": ONE, "solvers": "gmres", "figures": "sweep"} | keys)
    assert [figure.stem for figure in figures_of(results)] == [f"{option}-sweep"]
    figure = laid_out(results, f"{option}-sweep")
    for ax in figure.axes:
        assert (ax.get_xlabel(), ax.get_xscale(), ax.lines[0].get_label()) == (option, scale, label)
        assert [each.get_text() for each in tick_labels(ax.xaxis)] == ticks.split()
    assert sorted(figure.axes[1].lines[0].get_ydata()) == [run.iterations for run in results.runs]
    assert_nothing_is_covered(figure)
