"""Which figures an experiment gets, and their file names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from krylovgpu.errors import InputError
from krylovgpu.experiments import storage, swept, tables
from krylovgpu.experiments.config.figure_kinds import FIGURES, KINDS
from krylovgpu.experiments.names import Distinct, file_stem
from krylovgpu.experiments.records import Results, Run
from krylovgpu.plotting import bars, profiles, style, sweeps
from krylovgpu.plotting.convergence import Curve, draw_convergence
from krylovgpu.plotting.files import save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = len(style.COLORS)  # in one figure
_MOST_PANELS = 12
_PROFILES: dict[str, tuple[str, Callable[[Run], float]]] = {
    "performance-profile": ("time of set-up and solve", style.total_seconds),
    "iteration-profile": ("number of iterations", lambda run: max(run.iterations or 0, 1)),
}

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Figure:
    kind: str
    stem: str
    title: str
    caption: str
    problem: str | None  # none for a figure over several
    size: Callable[[], tuple[float, float]]  # measuring the labels takes time
    draw: Callable[["Axes"], None]

    def save(self, folder: Path, formats: Iterable[str]) -> list[Path]:
        paths = [folder / f"{self.stem}.{ending}" for ending in formats]
        save_figure(self.draw, self.title, self.size(), paths)
        return paths


def redraw(output: Path, formats: Sequence[str]) -> list[Path]:
    """Draw the figures of a stored experiment into its folder, and return their paths."""
    results = storage.load(output)
    figures = figures_of(results)
    if not figures and FIGURES not in results.config:
        raise InputError(f"{output} holds no run with anything to plot")
    folder = output if output.is_dir() else output.parent
    return [path for figure in figures for path in figure.save(folder, formats)]


def figures_of(results: Results) -> list[Figure]:
    """Those that the config asks for. A method has the same look in all of them.

    Figures over several problems come first. No file's name depends on which kinds are chosen.
    """
    kinds = results.config.get(FIGURES, KINDS)
    if not kinds:
        return []
    looks = {label: k for k, label in enumerate(dict.fromkeys(run.label for run in results.runs))}
    # A file that could not be read says nothing about the methods.
    runs = [run for run in results.runs if run.rows is not None]
    problems = tables.by_problem(runs)
    timed = {name: its for name, its in problems.items() if any(map(style.total_seconds, its))}
    stem = Distinct("{}-{}")
    figures = [
        *_overviews(results.name, problems if timed else {}),
        *_profiles(results.name, problems, looks),
        *_sweeps(results.name, runs, looks),
        *(figure for each in timed.items() for figure in _of_problem(*each, looks, stem)),
    ]
    return [figure for figure in figures if figure.kind in kinds]


def _of_problem(
    problem: str, runs: list[Run], looks: dict[str, int], stem: Distinct
) -> Iterator[Figure]:
    for part, suffix in _parts(runs):
        own_looks = _looks_for([run.label for run in part], looks)
        curves = [Curve(run.label, run, own_looks[run.label]) for run in part]
        name, title = stem(file_stem(problem)), f"{problem}: {tables.size_of(runs)}{suffix}"
        for against in ("iterations", "time") if any(run.history for run in part) else ():
            yield Figure(
                against,
                f"{name}-{against}",
                title,
                f"Residual against {against}",
                problem,
                partial(style.figure_size, [curve.label for curve in curves]),
                partial(draw_convergence, curves=curves, against=against),
            )
        size, draw = partial(bars.bars_size, curves), partial(bars.draw_bars, curves=curves)
        yield Figure("bars", f"{name}-bars", title, "Set-up and solve", problem, size, draw)


def _overviews(name: str, problems: dict[str, list[Run]]) -> Iterator[Figure]:
    if len(problems) < 2 or max(map(len, problems.values())) > _MOST_CURVES:
        return
    stem = Distinct("{}-{}")
    for part, suffix in _parts(list(problems.items()), _MOST_PANELS):
        panels = {
            f"{problem}: {runs[0].rows:,} rows": [Curve(run.label, run, 0) for run in runs]
            for problem, runs in part
        }
        size, draw = (
            partial(bars.overview_size, panels),
            partial(bars.draw_overview, problems=panels),
        )
        caption = "Set-up and solve on each problem"
        yield Figure("overview", stem("overview"), name + suffix, caption, None, size, draw)


def _comparable(problems: dict[str, list[Run]]) -> list[list[dict[str, Run]]]:
    """Problems that met the same methods, or some of those of the first in their group."""
    groups: dict[frozenset[str], list[dict[str, Run]]] = {}
    for runs in sorted(problems.values(), key=len, reverse=True):
        by_method = {run.label: run for run in runs}
        methods = next((each for each in groups if each >= set(by_method)), frozenset(by_method))
        groups.setdefault(methods, []).append(by_method)
    return [group for group in groups.values() if len(group) > 1 and len(group[0]) > 1]


def _profiles(name: str, problems: dict[str, list[Run]], looks: dict[str, int]) -> Iterator[Figure]:
    stem = Distinct("{}-{}")
    for group in _comparable(problems):
        methods = list(group[0])
        for kind, (cost_name, cost) in _PROFILES.items():
            costs = np.full((len(methods), len(group)), np.nan)
            for row, column in np.ndindex(costs.shape):
                if run := group[column].get(methods[row]):
                    costs[row, column] = cost(run) if run.converged else np.inf
            ratios = dict(zip(methods, profiles.performance_ratios(costs), strict=True))
            for part, suffix in _parts(methods):
                shown = {method: ratios[method] for method in part}
                own_looks = _looks_for(part, looks)
                yield Figure(
                    kind,
                    stem(kind),
                    f"{name}: {len(group)} problems{suffix}",
                    f"Performance profile by the {cost_name}",
                    None,
                    partial(
                        style.figure_size, [profiles.profile_label(*each) for each in shown.items()]
                    ),
                    partial(profiles.draw_profile, ratios=shown, looks=own_looks, cost=cost_name),
                )


def _sweeps(name: str, runs: list[Run], looks: dict[str, int]) -> Iterator[Figure]:
    stem = Distinct("{}-{}")
    for family, lines in swept.by_size(runs).items():
        has_rows = not any(isinstance(value, str) for line in lines.values() for value in line)
        for series, suffix in _series(lines, looks):
            draw = partial(sweeps.draw_sweep, series=series, swept="Rows" * has_rows, is_size=True)
            file, size = f"{stem(file_stem(family))}-scaling", partial(sweeps.sweep_size, series)
            caption = "Time and iterations against size"
            yield Figure("scaling", file, family + suffix, caption, None, size, draw)
    for option, lines in swept.by_option(runs).items():
        title = swept.problem_of(option, lines) or name
        for series, suffix in _series(lines, looks):
            draw = partial(sweeps.draw_sweep, series=series, swept=option)
            file, size = f"{stem(file_stem(option))}-sweep", partial(sweeps.sweep_size, series)
            caption = f"Time and iterations against {option}"
            yield Figure("sweep", file, title + suffix, caption, None, size, draw)


def _series(lines: swept.Lines, looks: dict[str, int]) -> Iterator[tuple[list[sweeps.Series], str]]:
    """The shares of `lines` that have anything to draw."""
    for part, suffix in _parts(list(lines)):
        series = [
            sweeps.Series(label, {value: _point(run) for value, run in lines[label].items()}, look)
            for label, look in _looks_for(part, looks).items()
        ]
        if any(point.seconds for each in series for point in each.points.values()):
            yield series, suffix


def _point(run: Run) -> sweeps.Point:
    return sweeps.Point(style.total_seconds(run) or None, run.iterations, not run.converged)


def _parts(items: list[_Item], most: int = _MOST_CURVES) -> Iterator[tuple[list[_Item], str]]:
    """Even shares that each fit one figure, with what to add to its title."""
    count = -(-len(items) // most)
    for k in range(count):
        share = items[k * len(items) // count : (k + 1) * len(items) // count]
        yield share, f" (part {k + 1} of {count})" if count > 1 else ""


def _looks_for(methods: list[str], looks: dict[str, int]) -> dict[str, int]:
    """The experiment's own looks, if all of these have one and no two would share a colour."""
    if len({looks[method] % _MOST_CURVES for method in methods if method in looks}) == len(methods):
        return {method: looks[method] for method in methods}
    return {method: look for look, method in enumerate(methods)}
