"""Performance profiles."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from krylovgpu.plotting import legends, scales, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Profiles share their levels, so each is moved a little to stay in sight: by shares of the height.
_SPREAD_A_CURVE, _MOST_SPREAD = 0.008, 0.03


def performance_ratios(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each cost over the least in its column. Infinity is a failure, and NaN a run not made."""
    best = np.fmin.reduce(costs, axis=0)
    return costs / np.where(np.isfinite(best), best, 1)


def draw_profile(
    ax: "Axes", ratios: Mapping[str, NDArray[np.float64]], looks: Mapping[str, int], cost: str
) -> None:
    """The share of problems that each method solves within a factor of the best method's cost.

    E. D. Dolan and J. J. Moré, "Benchmarking optimization software with performance profiles",
    Math. Program. 91 (2002).
    """
    from matplotlib import ticker, transforms

    finite = [np.sort(row[np.isfinite(row)]) for row in ratios.values()]
    widest = max(2.0, *(row.max(initial=1) ** 1.08 for row in finite))
    spread = min(_SPREAD_A_CURVE * (len(ratios) - 1), _MOST_SPREAD)
    shifts = np.linspace(spread, 0, len(ratios))
    for (name, row), solved, shift in zip(ratios.items(), finite, shifts, strict=True):
        factors = np.concatenate([[1], solved[solved > 1], [widest]])
        shares = np.searchsorted(solved, factors, side="right") / len(row)
        look = style.curve_style(looks[name])
        marked = list(range(len(factors) - 1))[:: max(1, len(factors) // 8)]
        if not len(solved):
            look, marked = look | style.FAILURE_MARKER, [0]
        label = style.as_text(profile_label(name, row))
        aside = transforms.Affine2D().scale(1, 1 - spread).translate(0, shift)  # within 0 and 1
        look |= {"transform": aside + ax.transData, "clip_on": False}
        ax.step(factors, shares, where="post", label=label, markevery=marked, **look)
    ax.set_xscale("log")
    ax.set(xlabel=f"Factor of the least {cost}", ylabel="Problems solved within the factor")
    ax.set(xlim=(1, widest), ylim=(0, 1))
    scales.label_numbers(ax.xaxis, most=9)
    if widest < 5:
        ax.xaxis.set_major_locator(ticker.MultipleLocator(0.25 if widest < 3 else 0.5))
    ax.spines[["top", "right"]].set_visible(False)
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(alpha=0.3)
    legends.add_legend(ax)


def profile_label(name: str, ratios: NDArray[np.float64]) -> str:
    return style.with_counts(
        name, len(ratios), {"failed": np.isinf(ratios).sum(), "not run on": np.isnan(ratios).sum()}
    )
