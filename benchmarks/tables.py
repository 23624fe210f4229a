"""Saved results as the Markdown tables of `docs/performance.md`."""

from collections import defaultdict
from collections.abc import Callable

from benchmarks import (
    batches,
    blocks,
    direct,
    factorizations,
    gradients,
    rank_parts,
    ranks,
    reading,
    scaling,
    sequence,
    soak,
    startup,
    transfers,
    unaided,
)
from benchmarks.contest import auto
from benchmarks.contest import tables as contest
from benchmarks.formatting import Row, milliseconds, peak, table, timing, update, without_options
from benchmarks.plans import COLUMNS
from benchmarks.results import Report


def render(report: Report) -> str:
    parts = [", ".join(f"{key}: {value}" for key, value in report["machine"].items())]
    for suite, rows in report["suites"].items():
        parts += [f"### {suite}", of_suite(suite, rows)]
    return "\n\n".join(parts)


def machines(runs: list[Report]) -> str:
    """One line for all the runs of a day on one machine."""
    suites = defaultdict(list)
    for run in runs:
        facts = dict(run["machine"])
        date, cpu, gpu = facts.pop("date"), facts.pop("cpu"), facts.pop("cuda:0", "")
        software = ", ".join(f"{name} {version}" for name, version in facts.items())
        suites[date, gpu or cpu, software] += run["suites"]
    heads = "Date", "Hardware", "Software", "Suites"
    return table(
        [dict(zip(heads, (*key, ", ".join(names)), strict=True)) for key, names in suites.items()]
    )


def of_suite(suite: str, rows: list[Row]) -> str:
    if suite in ("applications", "coupled", "multigrid_ranks"):
        return contest.render(rows)
    layouts: dict[str, Callable[[Row], dict[str, str]]] = {
        "jacobi": lambda row: _speed(row) | _both(row),
        "factors": lambda row: _speed(row) | _with_setup(row),
        "factorizations": factorizations.cells,
        "multigrid": _multigrid,
        "auto": auto.cells,
        "sequence": sequence.cells,
        "batches": batches.cells,
        "gradients": gradients.cells,
        "direct": direct.cells,
        "growth": _growth,
        "blocks": blocks.cells,
        "unaided": unaided.hand_chosen_cells,
        "real": unaided.real_cells,
        "ranks": lambda row: _speed(row) | _both(row),
        "by_ranks": ranks.by_ranks_cells,
        "rank_parts": rank_parts.cells,
        "gpu_ranks": ranks.gpu_cells,
        "reading": reading.cells,
        "plans": _plans,
        "limits": _limits,
        "startup": startup.cells,
        "transfers": transfers.cells,
        "scaling": scaling.cells,
        "soak": soak.cells,
    }
    return table([layouts[suite](row) for row in rows])


def _speed(row: Row) -> dict[str, str]:
    return {
        "System": row["system"],
        "Method": without_options(row["method"]),
        "krylovgpu": timing(row),
        row["peer"]["name"]: timing(row["peer"]),
        "Solve speed-up": f"{row['peer']['solve_seconds'] / row['solve_seconds']:.2f}×",
    }


def _with_setup(row: Row) -> dict[str, str]:
    return _both(row) | update(row)


def _both(row: Row) -> dict[str, str]:
    ours, theirs = (run["setup_seconds"] + run["solve_seconds"] for run in (row, row["peer"]))
    return {"With set-up": f"{theirs / ours:.2f}×"}


def _multigrid(row: Row) -> dict[str, str]:
    cells = _speed(row) | _with_setup(row) if row["peer"] else update(row)
    cells = {"System": row["system"], "krylovgpu": timing(row), **cells}
    cells.pop("Method", None)
    return cells | peak(row)


def _growth(row: Row) -> dict[str, str]:
    few, many = row["iterations"]
    return {"Systems": row["system"], "Iterations": f"{few} to {many} ({many / few:.2f}×)"}


def _beside(ours: float, theirs: float) -> str:
    return f"{ours * 1e3:.3f} / {theirs * 1e3:.3f} ({theirs / ours:.2f}×)"


def _plans(row: Row) -> dict[str, str]:
    block, solves = milliseconds(row["block_seconds"]), row["block_seconds"] / row["solve_seconds"]
    return {
        "System": row["system"],
        "Levels": f"{row['levels']:,}",
        "Set-up": milliseconds(row["setup_seconds"]),
        **update(row),
        "`plan.solve` / SpSV": _beside(row["solve_seconds"], row["spsv_seconds"]),
        "Queued / SpSV": _beside(row["queued_seconds"], row["queued_spsv_seconds"]),
        f"{COLUMNS} columns (in single solves)": f"{block} ({solves:.1f})",
    }


def _limits(row: Row) -> dict[str, str]:
    delay = row["interrupt_seconds"]
    return {
        "System": row["system"],
        "Entries": f"{row['entries']:,}",
        "CSR, MB": f"{row['csr_bytes'] / 1e6:,.0f}",
        "Solver holds, MB": f"{row['held_bytes'] / 1e6:,.0f}",
        "Of CSR + 8 vectors": f"{row['held_bytes'] / (row['csr_bytes'] + 64 * row['rows']):.2f}",
        "Solve, ms": f"{milliseconds(row['solve_seconds'])} ({row['iterations']})",
        "Ctrl-C, ms": "" if delay is None else milliseconds(delay),
    }
