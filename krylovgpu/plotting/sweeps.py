"""Time and steps against a swept option, or against the size."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from krylovgpu.plotting import legends, scales, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH, _HEIGHT = 9.0, 4.0  # inches
_PANEL_WIDTH = 3.5
_LOG_FROM = 10  # a ratio of values
_WORD_WIDTH = 1.3


class Point(NamedTuple):
    seconds: float | None
    steps: int | None
    failed: bool


class Series(NamedTuple):
    name: str
    points: Mapping[float | str, Point]  # by numbers in all series, or by words in all
    look: int

    @property
    def label(self) -> str:
        failures = sum(point.failed for point in self.points.values())
        return style.with_counts(self.name, len(self.points), {"failed": failures})


def sweep_size(series: Sequence[Series]) -> tuple[float, float]:
    words = [value for value in _values(series) if isinstance(value, str)]
    height = _HEIGHT + (_WORD_WIDTH if _must_stand_upright(words) else 0)
    width = max(_WIDTH, 2 + 2 * len(words) * style.line_height() * 2)
    return style.figure_size([each.label for each in series], width, height)


def draw_sweep(ax: "Axes", series: Sequence[Series], swept: str, is_size: bool = False) -> None:
    """Two panels. Lines between words only guide the eye. A failure is a cross off the line."""
    values = _values(series)
    words = [value for value in values if isinstance(value, str)]
    # Markers at one word stand side by side.
    offsets = (np.arange(len(series)) - (len(series) - 1) / 2) * min(0.06, 0.4 / len(series))
    panels = scales.panels(ax, [1], 2)
    quantities = [("seconds", "Time of set-up and solve", "s"), ("steps", "Iterations", None)]
    for panel, (field, title, unit) in zip(panels, quantities, strict=True):
        for each, offset in zip(series, offsets, strict=True):
            places = {v: words.index(v) + offset if isinstance(v, str) else v for v in each.points}
            _draw_series(panel, each, places, field, has_words=bool(words))
        heights = [getattr(p, field) or 0 for each in series for p in each.points.values()]
        if scales.spans_decades(heights, _LOG_FROM):
            panel.set_yscale("log")
        else:
            panel.set_ylim(0, 1.08 * max(heights) or 1)
        scales.label_numbers(panel.yaxis, unit)
        if words:
            _mark_words(panel, words)
        else:
            _mark_numbers(panel, sorted(map(float, values)), is_size)
        panel.set(xlabel=style.as_text(swept, _PANEL_WIDTH, "medium"), ylabel=title)
        panel.grid(alpha=0.3, axis="y" if words else "both")
    legends.add_shared_legend(ax, ax.get_legend_handles_labels()[0])


def _values(series: Sequence[Series]) -> list[float | str]:
    return list(dict.fromkeys(value for each in series for value in each.points))


def _draw_series(
    ax: "Axes", series: Series, places: Mapping[float | str, float], field: str, has_words: bool
) -> None:
    values = sorted(places, key=places.__getitem__)
    x = np.array([places[value] for value in values], float)
    y = np.array([getattr(series.points[value], field) for value in values], float)
    failed = np.array([series.points[value].failed for value in values])
    look = style.curve_style(series.look)
    if has_words:
        look.update(linewidth=0.6, markersize=7)
    ax.plot(x, np.where(failed, np.nan, y), label=style.as_text(series.label), **look)
    ax.plot(x[failed], y[failed], color=look["color"], ls="", **style.FAILURE_MARKER)


def _must_stand_upright(words: list[str]) -> bool:
    return any(style.text_width(word) > 0.9 * _PANEL_WIDTH / len(words) for word in words)


def _mark_words(ax: "Axes", words: list[str]) -> None:
    texts = [style.as_text(word, 1.5 * _WORD_WIDTH) for word in words]
    rotation = 90 if _must_stand_upright(words) else 0
    ax.set_xticks(range(len(words)), texts, fontsize="small", rotation=rotation)
    ax.set_xlim(-0.5, len(words) - 0.5)
    for k in range(1, len(words), 2):
        ax.axvspan(k - 0.5, k + 0.5, color="0.5", alpha=0.08, linewidth=0)


def _mark_numbers(ax: "Axes", numbers: list[float], is_size: bool) -> None:
    """An option's own values are the ticks, where they have room."""
    from matplotlib import ticker

    ax.update_datalim([(number, 1) for number in numbers], updatey=False)  # also of failed runs
    if scales.spans_decades(map(abs, numbers), _LOG_FROM):
        if numbers[0] > 0:
            ax.set_xscale("log")
        elif scales.spans_decades(map(abs, numbers), _LOG_FROM**2):
            ax.set_xscale("symlog", linthresh=min(filter(None, map(abs, numbers))))
    ax.autoscale_view(scaley=False)
    if is_size:
        scales.label_numbers(ax.xaxis, "", most=6)
        return
    places = ax.xaxis.get_transform().transform(np.array(numbers))
    room = _PANEL_WIDTH * np.diff(places).min(initial=np.inf) / (1.1 * np.ptp(places) or 1)
    if room > 1.2 * max(style.text_width(f"{number:g}", "medium") for number in numbers):
        ax.set_xticks(numbers, [f"{number:g}" for number in numbers])
        ax.xaxis.set_minor_locator(ticker.NullLocator())
