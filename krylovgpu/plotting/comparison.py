"""Plots that compare methods: times as bars, performance profiles, and growth with size."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from krylovgpu.plotting import style
from krylovgpu.plotting.convergence import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SETUP_COLOR, _SOLVE_COLOR, _FAILED_COLOR = "#e69f00", "#0072b2", "#b2182b"
_BAR_LABEL_WIDTH = 48
# A failure that took this many times the slowest success is cut off, or it would hide the rest.
_LONGEST_FAILURE = 1.5
# Profiles share their levels, so each is moved up or down a little to stay in sight.
_PROFILE_SPREAD_POINTS = 7.0


def bars_size(curves: Sequence[Curve]) -> tuple[float, float]:
    lines = max(style.as_text(curve.name, _BAR_LABEL_WIDTH).count("\n") + 1 for curve in curves)
    return 7.0, 1.5 + (0.16 + 0.15 * lines) * max(len(curves), 2)


def draw_bars(ax: "Axes", curves: Sequence[Curve]) -> None:
    """Set-up and solve, stacked. A failed run is pale and hatched, with its status beside it."""
    from matplotlib.patches import Patch

    totals = [style.total_seconds(curve.run) for curve in curves]
    successes = [total for total, curve in zip(totals, curves, strict=True) if not curve.failed]
    longest = min(max(totals), _LONGEST_FAILURE * max(successes or totals))
    unit, scale = ("s", 1.0) if longest >= 1 else ("ms", 1e3)
    for row, (curve, total) in enumerate(zip(curves, totals, strict=True)):
        end = min(total, longest) * scale
        setup = min((curve.run.setup_seconds or 0.0) * scale, end)
        bars = ax.barh(row, [setup, end - setup], 0.7, [0, setup])
        for bar, color in zip(bars, (_SETUP_COLOR, _SOLVE_COLOR), strict=True):
            bar.set(facecolor=color)
            if curve.failed:
                bar.set(alpha=0.35, hatch="////", edgecolor="black", linewidth=0)
        words = [f"{float(f'{total * scale:.3g}'):,g}"] if total else []
        words += [f"✗ {curve.run.status}"] if curve.failed else []
        ax.annotate(
            ("… " if total > longest else "") + " ".join(words),
            (end, row),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            color=_FAILED_COLOR if curve.failed else None,
        )
    names = [style.as_text(curve.name, _BAR_LABEL_WIDTH) for curve in curves]
    ax.set_yticks(range(len(curves)), names, fontsize="small")
    ax.set(xlabel=f"Time ({unit})", xlim=(0, 1.12 * longest * scale or 1))
    ax.set_ylim(len(curves) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    parts = [Patch(color=_SETUP_COLOR, label="Set-up"), Patch(color=_SOLVE_COLOR, label="Solve")]
    ax.figure.legend(
        handles=parts, loc="outside lower center", ncols=2, frameon=False, fontsize="small"
    )


def performance_ratios(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each cost over the least in its column; a failure, given as infinity, stays infinite."""
    best = costs.min(axis=0)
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
    spread = min(1.4 * (len(ratios) - 1), _PROFILE_SPREAD_POINTS) / 72
    shifts = np.linspace(spread / 2, -spread / 2, len(ratios))
    for (name, row), solved, shift in zip(ratios.items(), finite, shifts, strict=True):
        factors = np.concatenate([[1], solved[solved > 1], [widest]])
        shares = np.searchsorted(solved, factors, side="right") / len(row)
        look = style.curve_style(looks[name])
        marked = list(range(len(factors) - 1))[:: max(1, len(factors) // 8)]
        if not len(solved):
            look, marked = look | style.FAILURE_MARKER, [0]
        label = style.as_text(profile_label(name, row))
        aside = transforms.ScaledTranslation(0, shift, ax.figure.dpi_scale_trans)
        look |= {"transform": ax.transData + aside, "clip_on": False}
        ax.step(factors, shares, where="post", label=label, markevery=marked, **look)
    ax.set_xscale("log", base=2)
    ax.set(xlabel=f"Factor of the least {cost}", ylabel="Problems solved within the factor")
    ax.set(xlim=(1, widest), ylim=(-0.03, 1.03))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    if widest < 4:
        ax.xaxis.set_major_locator(ticker.MultipleLocator(0.25))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(alpha=0.3)
    style.add_legend(ax)


def profile_label(name: str, ratios: NDArray[np.float64]) -> str:
    failures = int(np.isinf(ratios).sum())
    return f"{name} (failed {failures} of {len(ratios)})" if failures else name


def draw_scaling(ax: "Axes", series: Mapping[str, Mapping[int, Curve]]) -> None:
    """The time of each method against the number of rows; failures are crosses off the line."""
    from matplotlib import ticker

    for name, by_rows in series.items():
        rows = np.array(sorted(by_rows))
        curves = [by_rows[n] for n in rows]
        seconds = np.array([style.total_seconds(curve.run) or np.nan for curve in curves])
        failed = np.array([curve.failed for curve in curves])
        look = style.curve_style(curves[0].look)
        label = style.as_text(profile_label(name, np.where(failed, np.inf, 1)))
        ax.plot(rows, np.where(failed, np.nan, seconds), label=label, **look)
        ax.plot(rows[failed], seconds[failed], color=look["color"], ls="", **style.FAILURE_MARKER)
    ax.set(xscale="log", yscale="log", xlabel="Rows", ylabel="Time of set-up and solve")
    for axis, unit in ((ax.xaxis, ""), (ax.yaxis, "s")):
        low, high = axis.get_view_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter(ticker.EngFormatter(unit=unit))
        axis.set_minor_formatter(ticker.NullFormatter())
    ax.grid(alpha=0.3)
    style.add_legend(ax)
