"""What all plots share: the look of a curve, labels and legends."""

import textwrap
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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

_WIDTH, _HEIGHT, _LEGEND_ROW = 7.0, 4.2, 0.19  # inches
_MOST_ENTRIES_INSIDE = 3
_LONGEST_LABEL_IN_TWO_COLUMNS = 46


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


def as_text(name: str, width: int = 80) -> str:
    """A label that Matplotlib shows as it was typed, on at most three lines."""
    wrapped = textwrap.fill(name, width, max_lines=3, placeholder="…")
    # Dollar signs would start a formula, and legends leave out what begins with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if name.startswith("_") else "") + wrapped.replace("$", r"\$")


def total_seconds(run: Run) -> float:
    return (run.setup_seconds or 0.0) + (run.solve_seconds or 0.0)


def figure_size(labels: list[str]) -> tuple[float, float]:
    """Inches, with room for the legend that `add_legend` makes of these labels."""
    lines = sum(1 + as_text(label).count("\n") for label in labels)
    rows = -(-lines // _legend_columns(labels)) if len(labels) > _MOST_ENTRIES_INSIDE else 0
    return _WIDTH, _HEIGHT + _LEGEND_ROW * rows


def add_legend(ax: "Axes") -> None:
    """A long legend goes below the axes, if the figure's layout will make room for it."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    location: dict[str, Any] = {"loc": "best"}
    figure = ax.get_figure()
    if len(labels) > _MOST_ENTRIES_INSIDE and figure and figure.figure.get_constrained_layout():
        location = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "borderaxespad": 4.5,
            "ncols": _legend_columns(labels),
            "frameon": False,
        }
    ax.legend(fontsize="small", handlelength=3.5, columnspacing=1.2, **location)


def _legend_columns(labels: list[str]) -> int:
    return 2 if max(map(len, labels)) <= _LONGEST_LABEL_IN_TWO_COLUMNS else 1
