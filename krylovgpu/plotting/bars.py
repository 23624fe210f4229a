"""The times of set-up and solve as bars, for one problem or for several side by side."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from krylovgpu.plotting import legends, scales, style
from krylovgpu.plotting.convergence import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = {"Set-up": "#e69f00", "Solve": "#0072b2"}
_FAILED_COLOR = "#b2182b"
_NAME_WIDTH, _PANEL_WIDTH = 2.4, 5.6  # inches
_AROUND_PANEL, _AROUND_FIGURE = 0.8, 0.7


def bars_size(curves: Sequence[Curve]) -> tuple[float, float]:
    return style.WIDTH, _AROUND_FIGURE + _AROUND_PANEL + _height(curves)


def draw_bars(ax: "Axes", curves: Sequence[Curve]) -> None:
    _draw_panel(ax, curves, most_ticks=6)
    _add_legend(ax)


def overview_size(problems: Mapping[str, Sequence[Curve]]) -> tuple[float, float]:
    heights = _row_heights(problems)
    return 2 * _PANEL_WIDTH, _AROUND_FIGURE + sum(heights) + (_AROUND_PANEL + 0.2) * len(heights)


def draw_overview(ax: "Axes", problems: Mapping[str, Sequence[Curve]]) -> None:
    """A panel of bars under each title, two in a row."""
    panels = scales.panels(ax, _row_heights(problems), 2)
    for panel, (title, curves) in zip(panels, problems.items(), strict=False):
        _draw_panel(panel, curves, most_ticks=4)
        text = style.as_text(title, _PANEL_WIDTH - _NAME_WIDTH - 0.3)
        panel.set_title(text, loc="left", fontsize="small", fontweight="bold")
    for unused in panels[len(problems) :]:
        unused.remove()
    _add_legend(ax)


def _row_heights(problems: Mapping[str, Sequence[Curve]]) -> list[float]:
    heights = list(map(_height, problems.values()))
    return [max(heights[k : k + 2]) for k in range(0, len(heights), 2)]


def _names(curves: Sequence[Curve]) -> list[str]:
    return [style.as_text(curve.name, _NAME_WIDTH) for curve in curves]


def _height(curves: Sequence[Curve]) -> float:
    lines = max(name.count("\n") + 1 for name in _names(curves))
    return style.line_height() * (lines + 1) * max(len(curves), 2)


def _draw_panel(ax: "Axes", curves: Sequence[Curve], most_ticks: int) -> None:
    """The fastest is in bold. A failed run is pale and hatched, with its status beside it."""
    totals = [style.total_seconds(curve.run) for curve in curves]
    solved = [total for total, curve in zip(totals, curves, strict=True) if not curve.failed]
    left, right = 0.0, 1.15 * max(totals) or 1
    if scales.spans_decades(totals):
        ax.set_xscale("log")
        left = min(filter(None, totals)) / 5
        right = left * (max(totals) / left) ** 1.15
    for row, (curve, total) in enumerate(zip(curves, totals, strict=True)):
        setup, end = max(curve.run.setup_seconds or 0.0, left), max(total, left)
        bars = ax.barh(row, [setup - left, end - setup], 0.7, [left, setup])
        for bar, color in zip(bars, _COLORS.values(), strict=True):
            bar.set(facecolor=color)
            if curve.failed:
                bar.set(alpha=0.35, hatch="////", edgecolor="black", linewidth=0)
        words = [_duration(total)] * bool(total) + [f"✗ {curve.run.status}"] * curve.failed
        ax.annotate(
            " ".join(words),
            (end, row),
            (4, 0),
            textcoords="offset points",
            annotation_clip=False,
            va="center",
            fontsize="small",
            fontweight="bold" if total == min(solved, default=None) else None,
            color=_FAILED_COLOR if curve.failed else None,
        )
    ax.set_yticks(range(len(curves)), _names(curves), fontsize="small")
    ax.set(xlim=(left, right), ylim=(len(curves) - 0.4, -0.6))
    ax.set_xlabel("Time, on a logarithmic axis" if left else "Time", fontsize="small")
    ax.tick_params(axis="x", labelsize="small")
    scales.label_numbers(ax.xaxis, "s", most_ticks)
    ax.spines[["top", "right"]].set_visible(False)
    ax.xaxis.set_visible(any(totals))


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3)
    return f"{float(f'{seconds * scale:.3g}'):,g} {unit}"


def _add_legend(ax: "Axes") -> None:
    from matplotlib.patches import Patch

    parts = [Patch(color=color, label=part) for part, color in _COLORS.items()]
    legends.add_shared_legend(ax, parts)
