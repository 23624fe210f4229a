"""The format of results.json.

Every later release must open what this one writes. So a field is never removed, renamed or given
another meaning, and a new field has a default. `FORMAT_VERSION` rises only for a change that an
older release would misread.
"""

import json
import math
from dataclasses import field
from typing import Any, TypeVar

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from krylovgpu.result import Result, duration
from krylovgpu.solvers.driver.advice import explain_failure

FORMAT_VERSION = 1
ERROR = "error"  # the status of a run that gave no `Result`
TIMED_OUT = "time_limit"

# Fields from a later release survive a resume by this one.
_KEEP_UNKNOWN = ConfigDict(extra="allow")


@dataclass(frozen=True, kw_only=True, config=_KEEP_UNKNOWN)
class Column:
    """One of several right-hand sides. `None` stands for a number that is not finite."""

    converged: bool
    status: str
    iterations: int
    residual: float | None
    scaled_residual: float | None = None
    history: list[float | None] = field(repr=False)
    solve_seconds: float


@dataclass(frozen=True, kw_only=True, config=_KEEP_UNKNOWN)
class Run:
    """One method on one problem: the fields of its `Result` but `x`, and what was asked for.

    A run that ended in an error has the status ``"error"``, its `reason`, and no figures. One
    with the status ``"time_limit"`` has the figures that were known when it was ended.
    """

    problem: str
    label: str
    solver: str
    preconditioner: str
    device: str
    method: str
    converged: bool = False
    status: str
    reason: str | None = None
    iterations: int | None = None
    residual: float | None = None
    scaled_residual: float | None = None
    error_in_x: float | None = None
    condition_estimate: float | None = None
    setup_seconds: float | None = None
    solve_seconds: float | None = None
    notes: list[str] = field(default_factory=list)
    dtype: str | None = None
    rows: int | None = None
    entries: int | None = None
    right_hand_side: str | None = None
    family: str | None = None
    time_limit: float | None = None
    settings: dict[str, Any] = field(repr=False)
    checksums: dict[str, str] = field(default_factory=dict, repr=False)
    all_setup_seconds: list[float] = field(default_factory=list, repr=False)
    all_solve_seconds: list[float] = field(default_factory=list, repr=False)
    history: list[float | None] = field(default_factory=list, repr=False)
    columns: list[Column] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True, repr=False, config=_KEEP_UNKNOWN)
class Results:
    """All of results.json. `finished` is `None` while runs are missing."""

    format_version: int
    name: str
    started: str
    finished: str | None
    planned_runs: int
    config: dict[str, Any]
    versions: dict[str, str]
    hardware: dict[str, str]
    runs: list[Run]

    def __repr__(self) -> str:
        converged = sum(run.converged for run in self.runs)
        return f"<{self.name}: {len(self.runs)} of {self.planned_runs} runs, {converged} converged>"


_Record = TypeVar("_Record", Run, Results)


def changed(record: _Record, **changes: Any) -> _Record:
    """`dataclasses.replace` would drop the fields that this release does not know."""
    return type(record)(**vars(record) | changes)


def identity(settings: dict[str, Any]) -> str:
    """The same text for two runs exactly if they ask for the same thing."""
    return json.dumps(settings, sort_keys=True)


def result_fields(result: Result, error_in_x: float | None) -> dict[str, Any]:
    """All of a result but `x`, as strict JSON has it."""
    several = len(result.columns) > 1
    return {
        "method": result.method,
        "device": result.device,
        **_column_fields(result),
        "setup_seconds": result.setup_seconds,
        "reason": explain_failure(result),
        "error_in_x": _finite(error_in_x),
        "condition_estimate": _finite(result.condition_estimate),
        "dtype": result.x.dtype.name,
        "notes": list(result.notes),
        "columns": [_column_fields(column) for column in result.columns] if several else [],
    }


def overrun_fields(
    limit: float, setup_seconds: float, solve_seconds: float, history: list[float]
) -> dict[str, Any]:
    """Of a run that passed its time limit. With no history, it was still setting up."""
    reason = f"it passed the time limit of {duration(limit)}"
    fields = {"status": TIMED_OUT, "converged": False, "setup_seconds": setup_seconds}
    if not history:
        spent = setup_seconds + solve_seconds
        return fields | {"reason": f"{reason} in the set-up", "setup_seconds": spent}
    return fields | {
        "reason": f"{reason} in the solve",
        "solve_seconds": solve_seconds,
        "iterations": len(history) - 1,
        "residual": _finite(history[-1]),
        "history": list(map(_finite, history)),
    }


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _column_fields(result: Result) -> dict[str, Any]:
    return {
        "converged": result.converged,
        "status": str(result.status),
        "iterations": result.iterations,
        "residual": _finite(result.residual),
        "scaled_residual": _finite(result.scaled_residual),
        "history": [_finite(residual) for residual in result.history.tolist()],
        "solve_seconds": result.solve_seconds,
    }
