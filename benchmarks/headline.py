"""The README's table and the chart: whole times, set-up included, over the strongest peer's."""

import math
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.contest import cases
from benchmarks.contest.tuning import total
from benchmarks.formatting import Row, table
from benchmarks.results import Report, rows_of

_GPU, _CPU = "One H100", "Two CPU cores"


class Contest(NamedTuple):
    hardware: str
    systems: str
    peer: str
    ratios: list[float]  # the peer's time over ours, for each system

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios)


def contests(runs: list[Report]) -> list[Contest]:
    on_gpu, on_cpu = (rows_of(runs, device, "applications") for device in ("cuda", "cpu"))
    solids = [row for row in on_gpu if row["system"] in cases.SOLIDS]
    scalar = [row for row in on_gpu if row["system"] not in cases.SOLIDS]
    hinted, plain = ([r for r in solids if r.get("without_coordinates", 0) == k] for k in (0, 1))
    on_cpu = [row for row in on_cpu if not row.get("without_coordinates")]
    on_ranks, coupled = rows_of(runs, "cpu", "multigrid_ranks"), rows_of(runs, "cpu", "coupled")
    batches = [
        min(peer["solve_seconds"] for peer in row["peers"]) / row["solve_seconds"]
        for row in rows_of(runs, "cuda", "batches")
    ]
    real = [
        min(peer["seconds"] for peer in row["peers"].values() if peer["solved"]) / row["seconds"]
        for row in rows_of(runs, "cpu", "real")
    ]
    multigrids = "The faster of hypre and PETSc's GAMG"
    every = [
        Contest(_GPU, "AMG on scalar problems", "hypre", _ratios(scalar)),
        Contest(_GPU, "AMG on solids, with coordinates", "hypre, with none", _ratios(hinted)),
        Contest(_GPU, "AMG on solids, without", "hypre", _ratios(plain)),
        Contest(_GPU, "Batches of small systems", "The fastest of JAX and PyTorch", batches),
        Contest(_CPU, "AMG on applications", multigrids, _ratios(on_cpu)),
        Contest(_CPU, "AMG on two MPI ranks", multigrids, _ratios(on_ranks)),
        Contest(
            _CPU, "Coupled physics", "The fastest of PETSc, hypre and SuperLU", _ratios(coupled)
        ),
        Contest(_CPU, "`kg.solve` on small real matrices", "The fastest of SciPy and PyAMG", real),
    ]
    return [each for each in every if each.ratios]


def _ratios(rows: list[Row]) -> list[float]:
    """Where we have several methods for a system, the best counts, as it does for the peer."""
    best: dict[str, float] = {}
    for row in rows:
        theirs = min(map(total, row["peers"]), default=math.inf)
        if theirs < math.inf:
            best[row["system"]] = max(best.get(row["system"], 0), theirs / total(row))
    return list(best.values())


def render(runs: list[Report]) -> str:
    return table(
        [
            {
                "On": each.hardware,
                "What": each.systems,
                "Beside": each.peer,
                "Our speed over its": f"**{each.mean:.2f}**",
                "Range": f"{min(each.ratios):.2f} to {max(each.ratios):.2f}",
                "Won": f"{sum(ratio > 1 for ratio in each.ratios)} of {len(each.ratios)}",
            }
            for each in contests(runs)
        ]
    )


def draw(runs: list[Report], path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    found = contests(runs)
    figure = Figure(figsize=(9, 0.9 + 0.5 * len(found)), layout="constrained")
    axes = figure.subplots()
    for y, each in enumerate(found):
        color = "#0072b2" if each.hardware == _GPU else "#d55e00"
        axes.plot(each.ratios, [y] * len(each.ratios), "o", color=color, alpha=0.45, mew=0)
        axes.plot(each.mean, y, "|", color="black", markersize=18, mew=2)
    labels = [f"{each.hardware}: {each.systems}\n{each.peer}".replace("`", "") for each in found]
    axes.set_yticks(range(len(found)), labels, fontsize=9)
    axes.set_ylim(len(found) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}×" if x >= 1 else f"1/{1 / x:g}")
    axes.axvline(1, color="gray", zorder=0)
    axes.grid(axis="x", alpha=0.25)
    axes.set_xlabel("Our speed over the peer's, set-up included; right of the line, we are faster")
    axes.set_title("Each dot is a system, and each bar a geometric mean", fontsize=10)
    with mpl.rc_context({"svg.hashsalt": "krylovgpu", "svg.fonttype": "none"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )
