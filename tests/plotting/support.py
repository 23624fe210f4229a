"""Results with made-up times, and the geometry of their figures."""

import itertools
from dataclasses import replace

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from krylovgpu import experiments
from krylovgpu.experiments.config.plan import read_plan
from krylovgpu.experiments.config.problems import family_of
from krylovgpu.experiments.figures import figures_of
from krylovgpu.experiments.records import Run
from tests.experiments.support import STORED


def results_of(config, seconds=lambda k: 1 + k / 10):
    """The run at place `k` takes `seconds(k)` and `k + 2` steps."""
    plan = read_plan(config)
    runs = [
        Run(
            problem=case.problem.label,
            label=case.label,
            method=case.label,
            solver=case.solver.label,
            preconditioner=case.preconditioner.label,
            settings=case.settings(),
            family=family_of(case.problem),
            rows=int(np.prod(case.problem.options.get("shape", 9))),
            entries=50,
            right_hand_side="ones",
            device="cpu",
            converged=True,
            status="converged",
            setup_seconds=seconds(k) / 4,
            solve_seconds=3 * seconds(k) / 4,
            iterations=k + 2,
            history=np.geomspace(1, 1e-8, k + 3).tolist(),
        )
        for k, case in enumerate(plan.cases)
    ]
    return replace(experiments.load(STORED), runs=runs, config=plan.resolved)


def laid_out(results, stem):
    (wanted,) = (figure for figure in figures_of(results) if figure.stem == stem)
    figure = Figure(wanted.size(), layout="constrained")
    FigureCanvasAgg(figure)
    figure.suptitle(stem)
    wanted.draw(figure.add_subplot())
    figure.draw_without_rendering()
    return figure


def tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
    return [label for place, label in ticks if low <= place <= high]


def assert_nothing_is_covered(figure):
    """Legends, plots and labels keep clear of one another and of the figure's edge."""
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    assert len(legends) == 1
    parts = [*legends, *figure.texts]
    for ax in figure.axes:
        assert min(ax.bbox.size) > 0.5 * figure.dpi
        parts += [ax.patch, ax.xaxis.label, ax.yaxis.label]
        assert_apart(tick_labels(ax.xaxis), figure)
        assert_apart([*tick_labels(ax.yaxis), *ax.texts], figure)
        parts += tick_labels(ax.xaxis)
    assert_apart(parts, figure)
    assert_apart(legends[0].get_texts(), figure)


def assert_apart(artists, figure):
    boxes = [(each, box) for each in artists if (box := each.get_window_extent()).width]
    for artist, box in boxes:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), artist
    for (one, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other_box), (one, other)
