"""Runs as rows: in results.csv, and as the cells that the terminal and the report show."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from krylovgpu.experiments.records import Results, Run
from krylovgpu.result import duration
from krylovgpu.whole_files import write_whole

CSV = "results.csv"
HEADINGS = ("Iterations", "Residual", "Error in x", "Set-up", "Solve")

_CSV_COLUMNS = (
    *("problem", "label", "solver", "preconditioner", "device", "dtype", "rows", "entries"),
    *("right_hand_side", "converged", "status", "iterations", "residual", "error_in_x"),
    *("setup_seconds", "solve_seconds", "method", "reason", "notes", "scaled_residual"),
    "time_limit",
)
_FORMULA_SIGNS = ("=", "+", "-", "@")


def by_problem(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.problem, []).append(run)
    return groups


def size_of(runs: list[Run]) -> str:
    """How large the problem of these runs is; nothing if it could not be read."""
    sizes = (f"{run.rows:,} rows, {run.entries:,} entries" for run in runs if run.rows is not None)
    return next(sizes, "")


def cells(run: Run) -> list[str]:
    """The figures under `HEADINGS`."""
    return [
        "" if run.iterations is None else f"{run.iterations:,}",
        residual_cell(run),
        "" if run.error_in_x is None else f"{run.error_in_x:.1e}",
        *(
            "" if time is None else duration(time)
            for time in (run.setup_seconds, run.solve_seconds)
        ),
    ]


def residual_cell(run: Run) -> str:
    """Under another `norm` than the default, the plain residual alone could mislead."""
    plain = "" if run.residual is None else f"{run.residual:.1e}"
    is_chosen = run.scaled_residual is not None and "norm" in run.settings.get("solver", ())
    return f"{plain} (scaled {run.scaled_residual:.1e})" if is_chosen else plain


def write_csv(results: Results, folder: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", *_CSV_COLUMNS])
    for index, run in enumerate(results.runs):
        writer.writerow([index, *(_csv_cell(getattr(run, name)) for name in _CSV_COLUMNS)])
    # Excel needs the byte-order mark to show accents.
    write_whole(folder / CSV, text.getvalue().encode("utf-8-sig"))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "; ".join(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_SIGNS)
    return f"'{value}" if is_formula else value
