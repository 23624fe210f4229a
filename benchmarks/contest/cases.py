"""The suite's systems, built in parallel and kept as files that the peers' processes read too."""

import multiprocessing
import os
import pickle
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks import systems
from krylovgpu.whole_files import replacing

MODELS = [*systems.DEFINITE, "convection-128"]
SCALAR = [
    *("heat-p1", "heat-p2", "heat-dg", "fibres", "channel-fv", "channel-q1"),
    *("reservoir", "power-grid", "cavity"),
]
SOLIDS = ["topology", "bracket-p1", "bracket-p2", "rubber"]
# BoomerAMG takes hundreds of times as long on the first, and fails on the second.
WITHOUT_PEERS = ["social", "plate"]
# Those on which SuperLU takes seconds. On the others it takes many times as long as multigrid.
FLAT = ["heat-dg", "fibres", "power-grid", "plate", "cavity", "stokes", "oseen", "helmholtz"]
ALL = [*MODELS, *SCALAR, *SOLIDS, *WITHOUT_PEERS]
COUPLED = ["stokes", "oseen", "two-phase", "eddy", "helmholtz"]
APPLICATIONS = [*SCALAR, *SOLIDS, *WITHOUT_PEERS, *COUPLED]
DEFAULT = {"cuda": ALL, "cpu": [name for name in ALL if name not in MODELS]}

_NONSYMMETRIC = ["convection-128", "cavity"]
_TOLERANCES = {"plate": 1e-5}  # rounding stops it near 9e-7
_MOST_BUILDERS = 8  # one takes up to 10 GB


class Case(NamedTuple):
    """A system on file, and how to solve it."""

    name: str
    path: Path
    symmetric: bool
    rtol: float

    def load(self) -> dict[str, Any]:
        """The fields of an `applications.Problem`."""
        with self.path.open("rb") as file:
            return pickle.load(file)


def prepare(names: Sequence[str], folder: Path, large: bool) -> list[Case]:
    """Build the systems that are not yet in `folder`. A model problem has only one size."""
    cases = [
        Case(
            name,
            folder / (f"{name}.pkl" if large or name in systems.BUILDERS else f"{name}-small.pkl"),
            name not in _NONSYMMETRIC,
            _TOLERANCES.get(name, systems.RTOL),
        )
        for name in dict.fromkeys(names)
    ]
    if missing := [case for case in cases if not case.path.exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        workers = min(len(missing), os.cpu_count() or 1, _MOST_BUILDERS)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(_build, missing, [large] * len(missing)))
    return cases


def _build(case: Case, large: bool) -> None:
    from benchmarks.applications import SUITE, Problem  # no other suite needs scikit-fem

    if case.name in systems.BUILDERS:
        A = systems.BUILDERS[case.name]()
        problem = Problem(A, systems.right_hand_side(A.shape[0]))
    else:
        problem = SUITE[case.name](large=large)
    A = sp.csr_array(problem.A)
    A.sum_duplicates()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    with replacing(case.path) as file:
        pickle.dump(vars(problem) | {"A": A}, file, protocol=5)
