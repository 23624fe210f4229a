"""Plots of anything that has a residual history."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@runtime_checkable
class Run(Protocol):
    @property
    def history(self) -> Any: ...
    @property
    def method(self) -> str: ...
    @property
    def status(self) -> str: ...


def plot_convergence(results: Run | Iterable[Run], ax: "Axes | None" = None) -> "Axes":
    """Draw relative residuals against iterations; a run that failed ends in a cross.

    Parameters
    ----------
    results : Result or iterable of Result
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.
    """
    from matplotlib import pyplot, ticker

    if ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    for run in [results] if isinstance(results, Run) else results:
        failed = run.status != "converged"
        label = f"{run.method} ({run.status})" if failed else run.method
        # A logarithmic axis has no place for the zero of an exact solution.
        history = np.maximum(run.history, np.finfo(float).eps / 100)
        # Dollar signs in the name of a user's function would start mathematical text.
        label = label.replace("$", r"\$")
        ax.semilogy(history, label=label, marker="X" if failed else "o", markevery=[-1])
    ax.set(xlabel="Iteration", ylabel="Relative residual  ‖b − Ax‖ / ‖b‖")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    ax.legend()
    return ax
