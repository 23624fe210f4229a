"""Run our AMG and the peers on each system in turn."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba

import krylovgpu as kg
from benchmarks import multigrid, systems
from benchmarks.contest import cases, petsc
from benchmarks.contest.cases import Case
from benchmarks.contest.hypre import Hypre
from benchmarks.contest.hypre_library import HypreError
from benchmarks.contest.tuning import Run

_MOST_STEPS = 2000


class Options(NamedTuple):
    names: Sequence[str] | None = None
    cache: Path | None = None
    hypre: Path | None = None


def measure(device: str, environment: Path | None, options: Options) -> Iterator[dict[str, Any]]:
    with ExitStack() as stack:
        peers: list[Callable[[Case], Run]] = []
        if options.hypre:
            try:
                peers.append(stack.enter_context(closing(Hypre(options.hypre, device))))
            except HypreError as error:
                sys.exit(f"--hypre {options.hypre}: {error}")
        if environment and device == "cpu":
            ranks = numba.config.NUMBA_NUM_THREADS  # as many as we have threads
            peers += [partial(petsc.run, environment, ranks, pc) for pc in petsc.PRECONDITIONERS]
        folder = options.cache or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        names = [name for name in options.names or cases.DEFAULT[device] if name in cases.ALL]
        for case in cases.prepare(names, folder, large=device == "cuda"):
            ours = _ours(device, case)
            if device == "cpu":
                time.sleep(0.3)  # our idle threads spin for a while
            theirs = [] if case.name in cases.WITHOUT_PEERS else [peer(case) for peer in peers]
            for run in ours:
                yield {"system": case.name, **run, "tolerance": case.rtol, "peers": theirs}


def _ours(device: str, case: Case) -> list[Run]:
    """One run, and for a solid another that is not told the coordinates."""
    problem = case.load()
    A, b = (systems.to_device(device, problem[name]) for name in ("A", "b"))
    method = kg.CG if case.symmetric else kg.BiCGStab
    limits = {"rtol": case.rtol, "norm": "unscaled", "maxiter": _MOST_STEPS}

    def run(modes: Any) -> Run:
        set_up = partial(method, A, preconditioner=kg.AMG(modes), device=device, **limits)
        try:
            return multigrid.timed(device, set_up, A, b, enough=0.15 if device == "cuda" else 0.5)
        except kg.KrylovError as error:
            return {"failure": str(error), "residual": math.inf}

    if problem["coordinates"] is None:
        return [run(None)]
    runs = [run(systems.to_device(device, kg.rigid_body_modes(problem["coordinates"])))]
    if case.name in cases.SOLIDS:
        runs.append(run(None) | {"without_coordinates": True})
    return runs
