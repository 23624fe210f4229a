"""What all plots share: the look of a curve, labels, and the size of a figure."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

import numpy as np

# Dashes and markers tell curves apart in grey print too.
COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000"),
    *("#56b4e9", "#882255", "#999933", "#6a3dd1", "#808080", "#8c510a"),
)
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (9, 2)))
_MARKERS = "os^Dvp<h>*Pd"
FAILURE_MARKER: dict[str, Any] = {
    "marker": "X",
    "markersize": 10,
    "markeredgecolor": "black",
    "zorder": 3,
}

WIDTH, HEIGHT = 7.0, 4.2  # inches, without a legend
LABEL_WIDTH = 5.2
_MOST_LINES = 3


@runtime_checkable
class Run(Protocol):
    """A `Result`, or a run of an experiment; one that ended in an error has no figures."""

    @property
    def history(self) -> Any: ...
    @property
    def method(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def setup_seconds(self) -> float | None: ...
    @property
    def solve_seconds(self) -> float | None: ...


def curve_style(index: int) -> dict[str, Any]:
    return {
        "color": COLORS[index % len(COLORS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4.5,
        "linewidth": 1.4,
    }


def as_text(name: str, inches: float = LABEL_WIDTH, size: str = "small") -> str:
    """A label that Matplotlib shows as it was typed, wrapped to that width.

    One that is too long loses its middle, since like names tend to differ at their ends.
    """
    lines, letters = [name], len(name)
    while letters > 1 and (widest := max(text_width(line, size) for line in lines)) > inches:
        letters = max(1, min(letters - 1, int(max(map(len, lines)) * inches / widest)))
        lines = textwrap.wrap(name, letters) or [""]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = ["…" + name[len(name) + 1 - letters :]]
    # Dollar signs would start a formula, and legends leave out what begins with an underscore.
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + "\n".join(lines).replace("$", r"\$")


def with_counts(name: str, total: int, counts: dict[str, Any]) -> str:
    """As in ``cg (failed 1 of 4)``."""
    remarks = ", ".join(f"{what} {count} of {total}" for what, count in counts.items() if count)
    return f"{name} ({remarks})" if remarks else name


def text_width(text: str, size: str = "small") -> float:
    """In inches."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=size)
    with missing_letters_allowed():
        return max(measure(line, font, False)[0] for line in text.split("\n")) / 72


def line_height() -> float:
    """Of a label, in inches."""
    from matplotlib.font_manager import FontProperties

    return 1.25 * FontProperties(size="small").get_size_in_points() / 72


@contextmanager
def missing_letters_allowed() -> Iterator[None]:
    """A letter that the font lacks shows as a box, which is warning enough."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def total_seconds(run: Run) -> float:
    return (run.setup_seconds or 0.0) + (run.solve_seconds or 0.0)


def figure_size(
    labels: list[str], width: float = WIDTH, height: float = HEIGHT
) -> tuple[float, float]:
    """Inches, with room for a legend of these labels below a plot of that size."""
    texts = list(map(as_text, labels))
    count = legend_columns(texts, width)
    lines = [text.count("\n") + 1.4 for text in texts]
    tallest = max(column.sum() for column in np.array_split(lines, count))
    return width, height + line_height() * float(tallest)


def legend_columns(texts: list[str], width: float) -> int:
    """As many as fit a figure of that width, in rows that are evenly filled."""
    each = max(map(text_width, texts)) + 4.6 * line_height()  # with its handle and the gaps
    rows = -(-len(texts) // max(1, int((width - 0.9) / each)))
    return -(-len(texts) // rows)
