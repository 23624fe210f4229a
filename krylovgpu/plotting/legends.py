"""Legends that cover nothing."""

from typing import TYPE_CHECKING, Any

from krylovgpu.plotting import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOOK: dict[str, Any] = {
    "fontsize": "small",
    "handlelength": 3.2,
    "columnspacing": 1.2,
    "frameon": False,
}
_GAP = 4.2  # between the axes and a legend below them, in letter heights: for ticks and a label
_LARGEST_SHARE_INSIDE = 0.5


def add_legend(ax: "Axes") -> None:
    """Below the axes, if the figure's layout will make room there; else above the curves."""
    _, labels = ax.get_legend_handles_labels()
    figure = ax.figure.figure
    if not labels:
        return
    if not figure.get_constrained_layout():
        _add_inside(ax)
        return
    grid = ax.get_gridspec()
    columns = style.legend_columns(labels, figure.get_figwidth() / (grid.ncols if grid else 1))
    below: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "borderaxespad": _GAP}
    ax.legend(loc="upper center", ncols=columns, **below, **_LOOK)


def add_shared_legend(ax: "Axes", handles: list[Any]) -> None:
    """One for all the panels of the figure of `ax`."""
    labels = [handle.get_label() for handle in handles]
    columns = style.legend_columns(labels, ax.figure.figure.get_figwidth())
    ax.figure.legend(handles=handles, loc="outside lower center", ncols=columns, **_LOOK)


def _add_inside(ax: "Axes") -> None:
    """The axes grow at the top to hold it. One that is too large for that goes beside them."""
    box = ax.legend(loc="upper right", **_LOOK).get_window_extent()
    bottom = box.transformed(ax.transAxes.inverted()).y0
    if bottom < 1 - _LARGEST_SHARE_INSIDE or box.width > ax.bbox.width:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), **_LOOK)
    elif ax.get_autoscaley_on():
        ax.autoscale_view(scalex=False)
        scale = ax.yaxis.get_transform()
        low, high = scale.transform(ax.get_ylim())
        top = min(low + (high - low) / bottom, 300)  # the exponent of a float
        ax.set_ylim(*scale.inverted().transform([low, top]), auto=None)
