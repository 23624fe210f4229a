"""MPI: CPU ranks beside PETSc's, steps and memory as ranks are added, and ranks on one GPU."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.contest import cases, petsc
from benchmarks.formatting import Row, milliseconds
from benchmarks.speed import middle_round
from krylovgpu import gallery

BESIDE_PETSC, ON_ONE_GPU = "d7-100", "d7-160"
_BESIDE_MULTIGRIDS = ["d7-64", "heat-p1", "reservoir", "cavity", "topology", "bracket-p1"]
_BY_RANKS = ["d7-64", "reservoir", "bracket-p1"]
_ROUNDS = 5  # a shared CPU's speed drifts, so the two take turns
_RANK_COUNTS = (1, 2, 4, 8)
_EDGE = 40  # of each rank's cube, where the problem grows with the ranks


def beside_petsc(matrices: dict[str, Any], petsc: Path) -> Iterator[Row]:
    A = matrices[BESIDE_PETSC]
    for name in ("jacobi", "ic0"):
        rounds = [
            (_ours(peers.in_slices(A, 2), name), peers.petsc_peer(petsc, A, name, 1))
            for _ in range(_ROUNDS)
        ]
        ours, theirs = map(middle_round, zip(*rounds, strict=True))
        yield {"system": BESIDE_PETSC, **ours, "peer": theirs}


def beside_multigrids(environment: Path, cache: Path | None) -> Iterator[Row]:
    """A rank for each core. All three get the same shares of the rows."""
    count = len(os.sched_getaffinity(0))
    for case in _cases(_BESIDE_MULTIGRIDS, cache):
        arrays = petsc.partitioned(case.load(), count)
        ours = _ours(arrays | {"symmetric": case.symmetric, "rtol": case.rtol}, "amg", repeats=3)
        theirs = [petsc.run(environment, count, name, case) for name in petsc.PRECONDITIONERS]
        yield {"system": case.name, **ours, "tolerance": case.rtol, "peers": theirs}


def by_ranks(cache: Path | None) -> Iterator[Row]:
    """In slices of the rows as they are numbered, however poor a partition that is."""
    for case in _cases(_BY_RANKS, cache):
        problem = case.load()
        nodes = {} if problem["coordinates"] is None else {"coordinates": problem["coordinates"]}
        for name in ("amg", "per_rank"):
            runs = [
                _ours(
                    peers.in_slices(problem["A"], count, problem["b"], 3 if nodes else 1) | nodes,
                    name,
                )
                for count in _RANK_COUNTS
            ]
            yield _by_count(case.name, name, runs, "iterations")
    runs = [
        _ours(peers.in_slices(gallery.poisson((count * _EDGE, _EDGE, _EDGE)), count), "amg")
        for count in _RANK_COUNTS
    ]
    yield _by_count(f"{_EDGE}³ points a rank", "amg", runs, "peak_bytes")


def _by_count(system: str, name: str, runs: list[Row], figure: str) -> Row:
    residual = max(run["residual"] for run in runs)
    return {
        "system": system,
        "method": name,
        "residual": residual,
        figure: [run[figure] for run in runs],
    }


def by_ranks_cells(row: Row) -> dict[str, str]:
    figures = row.get("iterations") or [f"{each / 1e6:.1f} MB" for each in row["peak_bytes"]]
    return {
        "System": row["system"],
        "Preconditioner": "`AMG()`" if row["method"] == "amg" else "`AMG(per_rank=True)`",
        **{
            f"{count} rank{'s' * (count > 1)}": str(each)
            for count, each in zip(_RANK_COUNTS, figures, strict=True)
        },
    }


def on_one_gpu(matrices: dict[str, Any]) -> Iterator[Row]:
    for count in (1, 2, 4):
        arrays = peers.in_slices(matrices[ON_ONE_GPU], count)
        yield {"system": ON_ONE_GPU, "ranks": count, **_ours(arrays, "amg", "cuda", repeats=3)}


def gpu_cells(row: Row) -> dict[str, str]:
    return {
        "Ranks": str(row["ranks"]),
        "Set-up, ms": milliseconds(row["setup_seconds"]),
        "Iterations": str(row["iterations"]),
        "ms a step": f"{row['solve_seconds'] / row['iterations'] * 1e3:.2f}",
    }


def _cases(names: Sequence[str], cache: Path | None) -> Iterator[cases.Case]:
    with tempfile.TemporaryDirectory() as folder:
        yield from cases.prepare(names, cache or Path(folder), large=False)


def _ours(arrays: dict[str, Any], name: str, device: str = "cpu", repeats: int = 1) -> Row:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    count = str(len(arrays["starts"]) - 1)
    launch = [mpiexec, "-n", count, sys.executable, "-m", "mpi4py", "-m", "benchmarks.our_ranks"]
    return peers.run_on_ranks(launch, arrays, name, device, str(repeats))
