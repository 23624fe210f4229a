"""The preconditioners for coupled physics, on the CPU beside PETSc's, hypre's and SuperLU."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy.sparse as sp

import krylovgpu as kg
from benchmarks import direct, multigrid, systems
from benchmarks.contest import cases, petsc
from benchmarks.contest.cases import Case
from benchmarks.contest.tuning import Run

Problem = dict[str, Any]

_MOST_STEPS = 3000
_PRECONDITIONERS: dict[str, Callable[..., Any]] = {
    "stokes": kg.FieldSplit,
    "oseen": kg.FieldSplit,
    "two-phase": kg.CPR,
    "eddy": kg.AMS,
    "helmholtz": kg.ShiftedLaplacian,
}
_METHODS = {"stokes": [kg.MINRES, kg.GMRES], "eddy": [kg.CG], "helmholtz": [kg.BiCGStab]}


def measure(device: str, environment: Path | None, cache: Path | None) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for case in cases.prepare(list(_PRECONDITIONERS), cache or Path(folder), device == "cuda"):
            problem = case.load()
            ours = [
                _ours(device, case, problem, each) for each in _METHODS.get(case.name, [kg.GMRES])
            ]
            peers = _peers(environment, case, problem) if environment and device == "cpu" else []
            for run in ours:
                yield {"system": case.name, **run, "tolerance": case.rtol, "peers": peers}


def _ours(device: str, case: Case, problem: Problem, method: Any) -> Run:
    on_device = partial(systems.to_device, device)
    A, b = on_device(problem["A"]), on_device(problem["b"])
    names = ["auxiliary", "coordinates"] if case.name == "eddy" else []
    hints = [on_device(problem[name]) for name in names]

    def set_up() -> Any:
        M = _PRECONDITIONERS[case.name](*hints)
        limits = {"rtol": case.rtol, "norm": "unscaled", "maxiter": _MOST_STEPS}
        return method(A, preconditioner=M, device=device, **limits)

    return multigrid.timed(device, set_up, A, b, enough=0.15 if device == "cuda" else 0.5)


def _peers(environment: Path, case: Case, problem: Problem) -> list[Run]:
    A, b, peers = problem["A"], problem["b"], []
    if A.dtype.kind != "c":  # a build of PETSc is either real or complex
        peers.append({"name": "PETSc, with hypre", **_petsc(environment, case, problem)})
    if case.name in cases.FLAT:
        peers.append({"name": "`splu`", **direct.superlu(A, b, ["MMD_AT_PLUS_A"])})
    return peers


def _petsc(environment: Path, case: Case, problem: Problem) -> Run:
    A, b, ranks = problem["A"], problem["b"], numba.config.NUMBA_NUM_THREADS
    if case.name == "two-phase":
        # PETSc leaves decoupling to its user. The sum of the balances is the pressure's equation.
        summing = sp.kron(sp.eye_array(len(b) // 2), [[1, 1], [0, 1]], "csr")
        problem = problem | {"A": (summing @ A).tobsr((2, 2)).tocsr(), "b": summing @ b}
    arrays = petsc.partitioned(problem | {"coordinates": None}, ranks)
    rows, kind = arrays["rows"], {"two-phase": "cpr", "eddy": "ams"}.get(case.name, "saddle")
    if kind == "saddle":
        arrays["labels"] = np.repeat([0, 1], problem["fields"])[rows]
    if kind == "cpr":
        arrays["cell"] = problem["block_size"]
    if kind == "ams":
        G = problem["auxiliary"][rows].tocsc()
        nodes = np.flatnonzero(np.diff(G.indptr))
        nodes = nodes[np.argsort(G.indices[G.indptr[nodes]], kind="stable")]  # near their edges
        G = G[:, nodes].tocsr()
        arrays |= {"g_data": G.data, "g_indices": G.indices, "g_indptr": G.indptr}
        arrays["points"] = problem["coordinates"][nodes]
    arrays |= {"symmetric": kind == "ams", "rtol": case.rtol}
    return petsc.launch(environment, ranks, "petsc_coupled", kind, arrays)
