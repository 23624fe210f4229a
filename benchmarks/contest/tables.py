"""The suite's tables: ours beside each peer, and the speed-up over the fastest of them."""

import statistics

from benchmarks import formatting
from benchmarks.contest.tuning import total
from benchmarks.formatting import Row

_RATIOS = ("With set-up", "Solve speed-up")


def render(rows: list[Row]) -> str:
    parts = [_table([row for row in rows if not row.get("without_coordinates")])]
    if plain := [row for row in rows if row.get("without_coordinates")]:
        parts += ["Solids with no coordinates:", _table(plain)]
    return "\n\n".join(parts)


def _table(rows: list[Row]) -> str:
    compared = [row for row in rows if row["peers"]]
    lines = [_cells(row) for row in compared]
    if ratios := [ratio for ratio in map(_ratios, compared) if ratio]:
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        # Leaving out a system on which we fail would flatter the mean, so it is said.
        lost = sum(not _solved(row) for row in compared)
        label = f"geometric mean of {len(ratios)}" + (f", without {lost} unsolved" if lost else "")
        lines.append({"System": f"*{label}*", **_ratio_cells(means)})
    return formatting.table(lines + [_cells(row) for row in rows if not row["peers"]])


def _solved(row: Row) -> bool:
    return row["residual"] <= row["tolerance"]


def _ratios(row: Row) -> list[float]:
    """Both are against the peer that is fastest with set-up."""
    finished = [peer for peer in row["peers"] if "failure" not in peer]
    if not (finished and _solved(row)):
        return []
    best = min(finished, key=total)
    return [total(best) / total(row), best["solve_seconds"] / row["solve_seconds"]]


def _ratio_cells(ratios: list[float]) -> dict[str, str]:
    if not ratios:
        return dict.fromkeys(_RATIOS, "")
    return {head: f"{ratio:.2f}×" for head, ratio in zip(_RATIOS, ratios, strict=True)}


def _cells(row: Row) -> dict[str, str]:
    cells = {"System": row["system"]}
    for name, run in [("krylovgpu", row), *((peer["name"], peer) for peer in row["peers"])]:
        cells[name] = "fails" if "failure" in run else formatting.timing(run, row["tolerance"])
    if row["peers"]:
        cells |= _ratio_cells(_ratios(row))
    if "update_seconds" in row:
        cells |= (
            formatting.update(row)
            | formatting.peak(row)
            | {"Method": formatting.without_options(row["method"])}
        )
    return cells
