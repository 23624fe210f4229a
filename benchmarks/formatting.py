"""Markdown tables, and the cells that several suites share."""

from typing import Any

from benchmarks.systems import RTOL

Row = dict[str, Any]


def table(rows: list[dict[str, str]]) -> str:
    heads = list(dict.fromkeys(head for row in rows for head in row))
    lines = [heads, ["---"] * len(heads), *([row.get(head, "") for head in heads] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.002 else 2}f}"


def timing(row: Row, rtol: float = RTOL) -> str:
    setup, solve = (milliseconds(row[f"{part}_seconds"]) for part in ("setup", "solve"))
    missed = "" if row["residual"] <= rtol else f", residual only {row['residual']:.1e}"
    return f"{setup} + {solve} ({row['iterations']}){missed}"


def update(row: Row) -> dict[str, str]:
    share = row["update_seconds"] / row["setup_seconds"]
    return {"`update` (of set-up)": f"{milliseconds(row['update_seconds'])} ({share:.0%})"}


def peak(row: Row) -> dict[str, str]:
    if not row["peak_bytes"]:
        return {}
    return {"Peak memory, in CSR matrices": f"{row['peak_bytes'] / row['csr_bytes']:.1f}"}


def without_options(method: str) -> str:
    return " + ".join(part.partition("(")[0] for part in method.split(" + "))
