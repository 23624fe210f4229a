"""Choosing and labelling axes, and dividing a figure into panels."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Beyond this ratio of the largest value to the smallest, a linear axis would crush the small ones.
_LINEAR_UP_TO = 20


def spans_decades(values: Iterable[float], ratio: float = _LINEAR_UP_TO) -> bool:
    positive = [value for value in values if value > 0]
    return bool(positive) and max(positive) >= ratio * min(positive)


def label_numbers(axis: "Axis", unit: str | None = None, most: int = 7) -> None:
    """With at `most` about so many round ticks. A `unit` gets prefixes, as in 20 ms."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        subs = (1, 2, 5) if high < 10 ** (most / 3) * low else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=most + 2))
        axis.set_minor_formatter(ticker.NullFormatter())
    elif axis.get_scale() == "linear":
        axis.set_major_locator(ticker.MaxNLocator(most, integer=unit is None, steps=[1, 2, 5, 10]))
    plain = ticker.StrMethodFormatter("{x:,.10g}")
    axis.set_major_formatter(plain if unit is None else ticker.EngFormatter(unit=unit))


def panels(ax: "Axes", heights: list[float], columns: int) -> list["Axes"]:
    """Divide the figure that `ax` fills. It becomes the first panel."""
    grid = ax.figure.add_gridspec(len(heights), columns, height_ratios=heights)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[k]) for k in range(1, len(heights) * columns))]
