"""Which figures an experiment gets, and their file names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from krylovgpu.errors import InputError
from krylovgpu.experiments import storage, tables
from krylovgpu.experiments.names import Distinct, file_stem
from krylovgpu.experiments.records import Results, Run
from krylovgpu.plotting import comparison, style
from krylovgpu.plotting.convergence import Against, Curve, draw_convergence
from krylovgpu.plotting.files import save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = len(style.COLORS)  # in one figure
_FEWEST_SIZES = 3  # that show a trend
# Beyond this ratio of the longest curve to the short ones, a linear axis would crush those.
_LINEAR_UP_TO = 15
_PROFILES: dict[str, tuple[str, Callable[[Run], float]]] = {
    "performance-profile": ("time of set-up and solve", style.total_seconds),
    "iteration-profile": ("number of iterations", lambda run: max(run.iterations or 0, 1)),
}

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Figure:
    stem: str
    title: str
    caption: str
    problem: str | None  # none for a figure over several
    size: tuple[float, float]
    draw: Callable[["Axes"], None]

    def save(self, folder: Path, formats: Iterable[str]) -> list[Path]:
        paths = [folder / f"{self.stem}.{ending}" for ending in formats]
        save_figure(self.draw, self.title, self.size, paths)
        return paths


def redraw(output: Path, formats: Sequence[str]) -> list[Path]:
    """Draw all figures of a stored experiment into its folder, and return their paths."""
    figures = figures_of(storage.load(output))
    if not figures:
        raise InputError(f"{output} holds no run with anything to plot")
    folder = output if output.is_dir() else output.parent
    return [path for figure in figures for path in figure.save(folder, formats)]


def figures_of(results: Results) -> list[Figure]:
    """Those over several problems come first. A method has the same look in all of them."""
    looks = {label: k for k, label in enumerate(dict.fromkeys(run.label for run in results.runs))}
    # A file that could not be read says nothing about the methods.
    problems = tables.by_problem(run for run in results.runs if run.rows is not None)
    stem = Distinct("{}-{}")
    figures = [*_profiles(results.name, problems, looks), *_scaling(problems, looks, stem)]
    for problem, runs in problems.items():
        if any(run.history for run in runs):
            figures += _of_problem(problem, runs, looks, stem)
    return figures


def _of_problem(
    problem: str, runs: list[Run], looks: dict[str, int], stem: Distinct
) -> Iterator[Figure]:
    for part, suffix in _parts(runs):
        own_looks = _looks_for([run.label for run in part], looks)
        curves = [Curve(run.label, run, own_looks[run.label]) for run in part]
        name, title = stem(file_stem(problem)), f"{problem}: {tables.size_of(runs)}{suffix}"
        size = style.figure_size([curve.label for curve in curves])
        for against in ("iterations", "time"):
            draw = partial(_draw_residuals, curves=curves, against=against)
            yield Figure(
                f"{name}-{against}", title, f"Residual against {against}", problem, size, draw
            )
        bars, size = partial(comparison.draw_bars, curves=curves), comparison.bars_size(curves)
        yield Figure(f"{name}-bars", title, "Set-up and solve", problem, size, bars)


def _draw_residuals(ax: "Axes", curves: Sequence[Curve], against: Against) -> None:
    from matplotlib import ticker

    draw_convergence(ax, curves, against)
    ends = [np.max(line.get_xdata(), initial=0) for line in ax.lines]
    ends = [end for end in ends if end > 0]
    if ends and max(ends) > _LINEAR_UP_TO * np.quantile(ends, 0.25):
        if against == "time":
            ax.set_xscale("log")
            ax.set_xlim(left=min(curve.run.setup_seconds or np.inf for curve in curves) / 2)
            ax.xaxis.set_major_formatter(ticker.EngFormatter(unit="s"))
        else:
            ax.set_xscale("symlog", linthresh=1, linscale=0.3, subs=range(2, 10))
            ax.set_xlim(0, 1.3 * max(ends))
            ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _profiles(name: str, problems: dict[str, list[Run]], looks: dict[str, int]) -> Iterator[Figure]:
    # Only problems that met the same methods can be compared.
    groups: dict[frozenset[str], list[dict[str, Run]]] = {}
    for runs in problems.values():
        by_method = {run.label: run for run in runs}
        groups.setdefault(frozenset(by_method), []).append(by_method)
    stem = Distinct("{}-{}")
    for group in groups.values():
        methods = list(group[0])
        if len(group) < 2 or len(methods) < 2:
            continue
        for kind, (cost_name, cost) in _PROFILES.items():
            table = [[runs[method] for runs in group] for method in methods]
            costs = [[cost(run) if run.converged else np.inf for run in row] for row in table]
            ratios = dict(zip(methods, comparison.performance_ratios(np.array(costs)), strict=True))
            for part, suffix in _parts(methods):
                shown = {method: ratios[method] for method in part}
                own_looks = _looks_for(part, looks)
                yield Figure(
                    stem(kind),
                    f"{name}: {len(group)} problems{suffix}",
                    f"Performance profile by the {cost_name}",
                    None,
                    style.figure_size([comparison.profile_label(*each) for each in shown.items()]),
                    partial(comparison.draw_profile, ratios=shown, looks=own_looks, cost=cost_name),
                )


def _scaling(
    problems: dict[str, list[Run]], looks: dict[str, int], stem: Distinct
) -> Iterator[Figure]:
    families: dict[str, dict[str, dict[int, Run]]] = {}
    for runs in problems.values():
        for run in runs:
            if run.family and run.rows:
                families.setdefault(run.family, {}).setdefault(run.label, {})[run.rows] = run
    for family, methods in families.items():
        timed = {n for runs in methods.values() for n, run in runs.items() if run.history}
        if len(timed) < _FEWEST_SIZES:
            continue
        for part, suffix in _parts(list(methods)):
            series = {
                label: {n: Curve(label, run, look) for n, run in methods[label].items()}
                for label, look in _looks_for(part, looks).items()
            }
            name, size = f"{stem(file_stem(family))}-scaling", style.figure_size(part)
            draw = partial(comparison.draw_scaling, series=series)
            yield Figure(name, family + suffix, "Time against size", None, size, draw)


def _parts(items: list[_Item]) -> Iterator[tuple[list[_Item], str]]:
    """Even shares that each fit one figure, with what to add to its title."""
    count = -(-len(items) // _MOST_CURVES)
    for k in range(count):
        share = items[k * len(items) // count : (k + 1) * len(items) // count]
        yield share, f" (part {k + 1} of {count})" if count > 1 else ""


def _looks_for(methods: list[str], looks: dict[str, int]) -> dict[str, int]:
    """The experiment's own looks, unless two of these methods would share a colour."""
    if len({looks[method] % _MOST_CURVES for method in methods}) == len(methods):
        return {method: looks[method] for method in methods}
    return {method: look for look, method in enumerate(methods)}
