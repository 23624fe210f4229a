"""Figures as files, made with no display and none of pyplot's global state."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from krylovgpu.plotting.style import as_text, missing_letters_allowed
from krylovgpu.whole_files import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = ("png", "pdf", "svg")

_SETTINGS: Any = {
    "text.usetex": False,  # TeX would run users' names as commands
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",  # labels stay text that can be edited
    "savefig.dpi": 150,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.06,
}


def save_figure(
    draw: Callable[["Axes"], object], title: str, size: tuple[float, float], paths: Iterable[Path]
) -> None:
    """Draw once, and write each of `paths` in the format of its ending."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_SETTINGS), missing_letters_allowed():
        figure = Figure(size, layout="constrained")
        figure.suptitle(as_text(title, size[0] - 0.5, "medium"), fontsize="medium")
        draw(figure.add_subplot())
        for path in paths:
            content = io.BytesIO()
            figure.savefig(content, format=path.suffix.removeprefix("."))
            write_whole(path, content.getvalue())
