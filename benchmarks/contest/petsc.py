"""PETSc's GAMG, and hypre's BoomerAMG inside PETSc, as peers on MPI ranks."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from benchmarks.contest.cases import Case
from benchmarks.contest.tuning import Run

PRECONDITIONERS = {"hypre": "BoomerAMG", "gamg": "GAMG"}
_PATIENCE_SECONDS = 900  # for all its settings, of which the worst take minutes


def run(environment: Path, ranks: int, preconditioner: str, case: Case) -> Run:
    arrays = partitioned(case.load(), ranks) | {"symmetric": case.symmetric, "rtol": case.rtol}
    answer = launch(environment, ranks, "petsc_ranks", preconditioner, arrays)
    return {"name": f"{PRECONDITIONERS[preconditioner]}, {ranks} ranks", **answer}


def launch(environment: Path, ranks: int, module: str, kind: str, arrays: dict[str, Any]) -> Run:
    start = [environment / "bin" / "mpiexec", "-n", str(ranks), environment / "bin" / "python"]
    variables = {
        "OMP_NUM_THREADS": "1",
        "OMPI_MCA_btl": "self,sm",  # the ranks share one machine
        "MPIEXEC_TIMEOUT": str(_PATIENCE_SECONDS),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with tempfile.TemporaryDirectory() as folder:
        system, figures = Path(folder, "system.npz"), Path(folder, "figures.json")
        np.savez(system, **arrays)
        program = ["-m", f"benchmarks.contest.{module}", system, figures, kind]
        done = subprocess.run([*start, *program], env=os.environ | variables, stdout=sys.stderr)
        if figures.exists():
            return json.loads(figures.read_bytes())
    return {"failure": f"mpiexec ended with status {done.returncode}"}


def partitioned(problem: dict[str, Any], ranks: int) -> dict[str, Any]:
    """The system with each rank's rows together, in their old order, and where they start.

    A refined mesh numbers its nodes all over the domain. Ranks that took even slices of those
    would share most of their connections, as no user of MPI would let them.
    """
    A, size, coordinates = problem["A"], problem["block_size"], problem["coordinates"]
    links, nodes = A.tocoo(), A.shape[0] // size
    tails, heads = links.row // size, links.col // size
    graph = sp.csr_array((np.ones(A.nnz, bool), (tails, heads)), (nodes, nodes))
    slices = np.arange(nodes) * ranks // nodes
    bands = slices[np.argsort(reverse_cuthill_mckee(graph))]
    owners = min(slices, bands, key=lambda owner: np.count_nonzero(owner[tails] != owner[heads]))
    order = np.argsort(owners, kind="stable")
    rows = (size * order[:, None] + np.arange(size)).ravel()
    A = A[rows][:, rows].sorted_indices()
    return {
        "rows": rows,
        "indptr": A.indptr,
        "indices": A.indices,
        "data": A.data,
        "b": problem["b"][rows],
        "starts": size * np.searchsorted(slices, np.arange(ranks + 1)),
        "singular": problem["singular"],
        **({} if coordinates is None else {"coordinates": coordinates[order]}),
    }
