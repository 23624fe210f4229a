"""The residual against iterations and against time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from krylovgpu.errors import InputError
from krylovgpu.plotting import legends, scales, style
from krylovgpu.plotting.style import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Against: TypeAlias = Literal["iterations", "time"]

_MARKERS_A_CURVE = 5
_MOST_LINEAR_STEPS = 100


class Curve(NamedTuple):
    name: str
    run: Run
    look: int  # for `style.curve_style`

    @property
    def failed(self) -> bool:
        return self.run.status != "converged"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.run.status})" if self.failed else self.name


def plot_convergence(
    results: Run | Iterable[Run] | Mapping[str, Run],
    ax: "Axes | None" = None,
    *,
    against: Against = "iterations",
) -> "Axes":
    """Draw relative residuals, and return the Matplotlib axes. A run that failed ends in a cross.

    Parameters
    ----------
    results : Result, iterable of Result, or dict of Result
        The keys of a dict are the labels; otherwise each `method` is. The runs of an experiment
        serve as well.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.
    against : {"iterations", "time"}
        Against time, a curve is flat during its set-up, and its steps are spread evenly over the
        time of the solve.
    """
    if against not in ("iterations", "time"):
        raise InputError(f"against must be 'iterations' or 'time', not {against!r}")
    first = 0 if ax is None else len(ax.lines)
    curves = [Curve(name, run, look) for look, (name, run) in enumerate(_named(results), first)]
    if ax is None:
        from matplotlib import pyplot

        size = style.figure_size([curve.label for curve in curves])
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    draw_convergence(ax, curves, against)
    return ax


def draw_convergence(ax: "Axes", curves: Sequence[Curve], against: Against) -> None:
    for curve in curves:
        _draw_curve(ax, curve, against)
    # With those of earlier calls, but no rule across the axes, such as one at the tolerance.
    lines = [line for line in ax.lines if line.get_transform() is ax.transData]
    ends = [np.max(line.get_xdata(), initial=0) for line in lines]
    is_wide = scales.spans_decades(ends)
    if against == "time":
        ax.set_xlabel("Time: set-up (flat), then the solve (steps interpolated evenly)")
        if is_wide:
            times = np.concatenate([line.get_xdata() for line in lines])
            ax.set_xscale("log")
            ax.set_xlim(times[times > 0].min() / 2, 1.4 * max(ends))
        # The data stay in seconds, so that a later call can add to these axes.
        scales.label_numbers(ax.xaxis, "s")
    else:
        ax.set_xlabel("Iteration")
        if is_wide and max(ends) > _MOST_LINEAR_STEPS:
            ax.set_xscale("symlog", linthresh=1, linscale=0.3, subs=range(2, 10))
            ax.set_xlim(0, 1.3 * max(ends))
        scales.label_numbers(ax.xaxis)
    ax.set(ylabel="Relative residual  ‖b − Ax‖ / ‖b‖", yscale="log")
    ax.grid(alpha=0.3)
    legends.add_legend(ax)


def _draw_curve(ax: "Axes", curve: Curve, against: Against) -> None:
    run, look = curve.run, style.curve_style(curve.look)
    y = np.array(run.history, float)
    # A logarithmic axis has no place for the zero of an exact solution, or for overflow.
    y = np.clip(y, None, 1e150)
    y[y == 0] = np.finfo(float).eps / 100
    x = np.arange(len(y), dtype=float)
    if against == "time" and len(y):
        setup, end = run.setup_seconds or 0.0, style.total_seconds(run)
        y = np.concatenate([y[:1], y if len(y) > 1 else np.repeat(y, 2)])
        x = np.concatenate([[0], np.linspace(setup, end, len(y) - 1)])
        ax.scatter(setup, y[0], s=110, marker="|", color=look["color"], linewidths=1.6, zorder=3)
    drawn = np.flatnonzero(np.isfinite(y))
    stride = max(1, len(drawn) // _MARKERS_A_CURVE)
    first = int(stride * (0.3 + 0.382 * curve.look % 1))  # so that like curves hide no markers
    marked = drawn[-1:] if curve.failed else np.union1d(drawn[first::stride], drawn[-1:])
    if curve.failed:
        look |= style.FAILURE_MARKER
    if not len(drawn):
        look["linestyle"] = "none"
    ax.plot(x, y, label=style.as_text(curve.label), markevery=marked.tolist(), **look)


def _named(results: Any) -> list[tuple[str, Run]]:
    named = isinstance(results, Mapping)
    several = isinstance(results, Iterable) and not isinstance(results, Run)
    runs = list(results.values() if named else results) if several else [results]
    if not runs:
        raise InputError("there are no results to plot")
    for run in runs:
        if not isinstance(run, Run):
            raise InputError(f"results must hold Result objects, not {type(run).__name__}")
    if named:
        return list(zip(map(str, results), runs, strict=True))
    one_device = len({run.device for run in runs}) == 1
    return [(run.method if one_device else f"{run.method} on {run.device}", run) for run in runs]
