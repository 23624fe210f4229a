"""What a solve returns."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from krylovgpu.lanczos import extreme_ritz_values
from krylovgpu.plotting.convergence import Against, plot_convergence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Status(StrEnum):
    """How a solve ended. Each member equals its name in lower case."""

    CONVERGED = "converged"
    MAX_ITERATIONS = "max_iterations"
    STAGNATED = "stagnated"
    DIVERGED = "diverged"
    BREAKDOWN = "breakdown"
    INDEFINITE = "indefinite"
    INCONSISTENT = "inconsistent"
    NON_FINITE = "non_finite"
    STOPPED = "stopped"


class Diagnosis(NamedTuple):
    """What a solve has found out, for its warning and for whoever goes on from its `x`."""

    first_scaled_residual: float | None = None  # if it turned to the scaled residual, where it did
    has_uneven_rows: bool = False  # so that `norm="scaled"` is worth a try
    is_rounding: bool = False  # nothing is left in the residual but rounding errors
    passes_if_scaled: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The solution of one system, and how it was reached.

    Attributes
    ----------
    x : array
        In the array library and the shape of `b`.
    status : Status
        How the solve ended.
    iterations : int
        The steps taken. For GMRES they are not restarts; a step of BiCGStab has two products.
    residual : float
        ``‖b − A x‖₂ / ‖b‖₂``, recomputed from `x`; 0 for ``b = 0``.
    scaled_residual : float or None
        ``‖D⁻¹(b − A x)‖₂ / ‖D⁻¹b‖₂``, where D holds the largest magnitude in each row of `A`, and
        entries at the level of rounding count as zero. `None` for a `LinearOperator`.
    history : ndarray
        The relative, unpreconditioned residual before the first step and after each one.
    setup_seconds : float
        The time of the last set-up or update.
    solve_seconds : float
        The time of this solve.
    device : str
        ``"cpu"`` or ``"cuda:N"``.
    method : str
        The solver and the preconditioner, with the options that were chosen.
    notes : tuple of str
        Each choice or remedy that was made for the user.
    choice : Krylov or None
        From `Auto` and `solve`, the method that gave `x`; ``choice.build(A)`` sets it up again.
    """

    x: Any
    status: Status
    iterations: int
    residual: float
    scaled_residual: float | None = None
    history: NDArray[np.float64]
    setup_seconds: float
    solve_seconds: float
    device: str
    method: str
    notes: tuple[str, ...] = ()
    _choose: Callable[[], Any] | None = None  # so that a result that is never asked copies nothing
    _diagnosis: Diagnosis = field(default=Diagnosis())
    _columns: tuple["Result", ...] = field(default=())
    _lanczos: tuple[NDArray[np.float64], ...] = field(default=())  # CG's (ρ, α), for each run

    @property
    def converged(self) -> bool:
        """Whether the true residual meets the tolerance, in every column."""
        return self.status is Status.CONVERGED

    @property
    def columns(self) -> tuple["Result", ...]:
        """One result per right-hand side."""
        return self._columns or (self,)

    @cached_property
    def choice(self) -> Any:
        """The `Krylov` that gave `x`, if the method was chosen by `Auto` or `solve`."""
        return self._choose and self._choose()

    def __getstate__(self) -> dict[str, Any]:
        """Without a choice that holds a function or a built object, which may not be copied."""
        is_plain = getattr(self._choose, "is_plain", True)
        return vars(self) if is_plain else vars(self) | {"_choose": None, "choice": None}

    @cached_property
    def condition_estimate(self) -> float | None:
        """A lower bound on the preconditioned matrix's condition number, from CG's coefficients.

        `None` for other methods, and where CG took no step or found the system indefinite.
        """
        if self._columns:
            return max(filter(None, (c.condition_estimate for c in self._columns)), default=None)
        if not self._lanczos or self.status is Status.INDEFINITE:
            return None
        extremes = np.abs([extreme_ritz_values(*run.T) for run in self._lanczos])
        return float(extremes.max() / extremes.min()) if extremes.min() else math.inf

    def plot(self, ax: "Axes | None" = None, *, against: Against = "iterations") -> "Axes":
        """Draw the residual against ``"iterations"`` or ``"time"``; return the Matplotlib axes."""
        return plot_convergence([self], ax=ax, against=against)

    def __repr__(self) -> str:
        steps = f"{self.iterations} iteration{'' if self.iterations == 1 else 's'}"
        scaled = "" if self.scaled_residual is None else f" (scaled {self.scaled_residual:.2e})"
        lines = [
            f"{self.method} on {self.device}: {self.status} after {steps}",
            f"  residual {self.residual:.2e}{scaled}, set-up {duration(self.setup_seconds)}, "
            f"solve {duration(self.solve_seconds)}",
        ]
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BatchResult:
    """The solutions of a batch. Each array has a row for each system, and all but `x` are NumPy's.

    Attributes
    ----------
    x : array of shape (count, n)
        In the array library of `b`.
    converged : ndarray of bool
        Whether each system's true residual meets the tolerance.
    status : ndarray of Status
        How each system ended.
    iterations : ndarray of int
        The steps that each system took.
    residual : ndarray of float
        As in `Result`.
    scaled_residual : ndarray of float
        As in `Result`.
    solve_seconds : float
        For the whole call.
    device : str
        Where the batch was solved.
    method : str
        The solver and the preconditioner.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> batch = kg.solve_batch(kg.gallery.poisson(1), [[2], [4]], [[1], [0]])
    >>> batch.status == "converged", batch.iterations
    (array([ True,  True]), array([1, 0]))
    """

    x: Any
    converged: NDArray[np.bool_]
    iterations: NDArray[np.int64]
    residual: NDArray[np.float64]
    scaled_residual: NDArray[np.float64]
    solve_seconds: float
    device: str
    method: str
    _endings: NDArray[Any]  # for each system, a position in `_statuses`
    _statuses: tuple[Status, ...]

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """How each system ended."""
        return np.array(self._statuses, object).take(self._endings.astype(np.intp))

    def __repr__(self) -> str:
        counts = ", ".join(f"{n:,} {status}" for status, n in Counter(self.status).most_common())
        return (
            f"{self.method} on {self.device}: {counts or 'no systems'}\n"
            f"  iterations up to {self.iterations.max(initial=0)}, residual up to "
            f"{self.residual.max(initial=0):.2e}, solve {duration(self.solve_seconds)}"
        )


def join_columns(columns: Sequence[Result], x: Any, solve_seconds: float) -> Result:
    """The result for a block `x`: the first failure, and the largest figures of its columns."""
    iterations = max(column.iterations for column in columns)
    histories = [np.pad(c.history, (0, iterations - c.iterations), "edge") for c in columns]
    scaled = [column.scaled_residual for column in columns]
    return replace(
        columns[0],
        x=x,
        status=next((c.status for c in columns if not c.converged), Status.CONVERGED),
        iterations=iterations,
        residual=max(column.residual for column in columns),
        scaled_residual=None if None in scaled else max(filter(None, scaled), default=0.0),
        history=np.max(histories, axis=0),
        solve_seconds=solve_seconds,
        notes=tuple(dict.fromkeys(note for column in columns for note in column.notes)),
        _columns=tuple(replace(column, x=x[:, k]) for k, column in enumerate(columns)),
    )


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
