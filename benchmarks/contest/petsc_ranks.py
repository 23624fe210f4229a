"""Time the best setting of GAMG or BoomerAMG inside PETSc's CG or BiCGStab.

    mpiexec -n 2 python -m benchmarks.contest.petsc_ranks SYSTEM.npz FIGURES.json gamg|hypre

It runs in PETSc's own environment, so it imports nothing from krylovgpu.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc

from benchmarks.contest import tuning
from benchmarks.contest.tuning import Setting

_WORLD = PETSc.COMM_WORLD


def _boomer(**options: Any) -> Setting:
    return {f"pc_hypre_boomeramg_{name}": value for name, value in options.items()}


# These are hypre's own defaults on a CPU. PETSc's are older, and slower.
BOOMER = _boomer(
    coarsen_type="HMIS",
    interp_type="ext+i",
    P_max=4,
    no_CF=True,
    relax_type_down="l1-Gauss-Seidel",
    relax_type_up="backward-l1-Gauss-Seidel",
)
_ONE_SWEEP = {"mg_levels_ksp_type": "richardson", "mg_levels_ksp_max_it": 1}
SETTINGS = {
    "hypre": [
        BOOMER | _boomer(agg_nl=levels, strong_threshold=threshold)
        for levels in (1, 0)
        for threshold in (0.25, 0.5)
    ],
    "gamg": [
        {"pc_gamg_aggressive_coarsening": levels, "pc_gamg_threshold": threshold}
        for levels in (1, 0)
        for threshold in (-1, 0.01, 0.05)
    ],
}
VARIATIONS = {
    "hypre": [
        _boomer(coarsen_type="PMIS"),
        {"coupled": True},  # not PETSc's: BoomerAMG sees the couplings between a solid's functions
        _boomer(relax_type_down="l1scaled-Jacobi", relax_type_up="l1scaled-Jacobi"),
        _boomer(relax_type_coarse="symmetric-SOR/Jacobi"),
    ],
    "gamg": [
        {"pc_gamg_aggressive_square_graph": False},
        {"mg_levels_ksp_max_it": 1},
        _ONE_SWEEP | {"mg_levels_pc_type": "sor"},
    ],
}

# With six modes, slower coarsening fills the levels in, and one set-up can take ten minutes.
SOLID_GAMG = SETTINGS["gamg"][:1]
# Chebyshev smoothing and smoothed aggregates, the defaults, assume a real spectrum.
NONSYMMETRIC_GAMG = [
    _ONE_SWEEP
    | {
        "mg_levels_pc_type": smoother,
        "pc_gamg_agg_nsmooths": smoothed,
        "pc_gamg_aggressive_coarsening": 0,
        "pc_gamg_threshold": 0.05,
    }
    for smoother in ("bjacobi", "sor")
    for smoothed in (0, 1)
]


class Multigrid:
    """This rank's rows of a system; a `tuning.Peer`."""

    def __init__(self, system: dict[str, Any], preconditioner: str) -> None:
        self.rtol, self._system, self._type = float(system["rtol"]), system, preconditioner
        self._own = slice(*system["starts"][_WORLD.rank : _WORLD.rank + 2])
        self._sizes = int(self._own.stop - self._own.start), len(system["b"])
        self._size = system["coordinates"].shape[1] if "coordinates" in system else 1
        self._size = int(system.get("cell", self._size))
        self._rows = np.arange(len(system["b"])).repeat(np.diff(system["indptr"]))
        everything = np.ones(len(self._rows), bool)
        self._A = self._coupled = self._filtered = self._matrix(everything)
        self._x, self._b = self._A.createVecs()
        self._b.setArray(system["b"][self._own])
        self._ksp = PETSc.KSP()
        if system["singular"]:
            self._A.setNullSpace(PETSc.NullSpace().create(constant=True, comm=_WORLD))
        if preconditioner == "hypre":
            # PETSc has no option to filter the couplings between functions. Converting is assembly.
            alike = (self._rows - system["indices"]) % self._size == 0
            self._coupled, self._filtered = (
                self._matrix(kept).convert("hypre", PETSc.Mat()) for kept in (everything, alike)
            )
        elif "coordinates" in system:
            nodes = self._x.duplicate()
            nodes.setArray(system["coordinates"].ravel()[self._own])
            self._A.setNearNullSpace(PETSc.NullSpace().createRigidBody(nodes))

    def _matrix(self, kept: Any) -> PETSc.Mat:
        kept = kept & (self._own.start <= self._rows) & (self._rows < self._own.stop)
        indptr = np.searchsorted(self._rows[kept], np.arange(self._own.start, self._own.stop + 1))
        indices, data = self._system["indices"][kept], self._system["data"][kept]
        csr = indptr.astype(PETSc.IntType), indices.astype(PETSc.IntType), data
        A = PETSc.Mat().createAIJ((self._sizes,) * 2, self._size, csr=csr, comm=_WORLD)
        if self._system["symmetric"]:
            A.setOption(PETSc.Mat.Option.SPD, True)
        return A

    def set_up(self, setting: Setting) -> None:
        options = PETSc.Options()
        for name in options.getAll():
            options.delValue(name)
        for name, value in setting.items():
            options.setValue(name, value)
        self._ksp = ksp = PETSc.KSP().create(_WORLD)
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        self._choose(ksp, setting)
        ksp.setUp()
        ksp.getPC().setUpOnBlocks()

    def _choose(self, ksp: PETSc.KSP, setting: Setting) -> None:
        ksp.setOperators(self._A, self._coupled if "coupled" in setting else self._filtered)
        ksp.setType("cg" if self._system["symmetric"] else "bcgs")
        ksp.getPC().setType(self._type)
        ksp.setFromOptions()

    def solve(self, rtol: float, most_steps: int, from_zero: bool) -> int:
        self._ksp.setTolerances(rtol=rtol, atol=0.0, divtol=1e8, max_it=most_steps)
        self._ksp.setInitialGuessNonzero(not from_zero)
        self._ksp.solve(self._b, self._x)
        return self._ksp.getIterationNumber()

    def release(self) -> None:
        self._ksp.destroy()

    @np.errstate(all="ignore")  # a failed solve leaves infinities
    def residual(self) -> float:
        system, x = self._system, _gathered(self._x)
        product = np.bincount(self._rows, system["data"] * x[system["indices"]], len(x))
        return float(np.linalg.norm(system["b"] - product) / np.linalg.norm(system["b"]))

    def seconds_of(self, work: Callable[[], Any]) -> tuple[float, Any]:
        """The slowest rank's, so that all ranks take the same decisions."""
        _WORLD.barrier()
        began = time.perf_counter()
        answer = work()
        seconds = np.array([time.perf_counter() - began])
        times = PETSc.Vec().createWithArray(seconds, (1, _WORLD.size), comm=_WORLD)
        return times.max()[1], answer


def _gathered(vector: PETSc.Vec) -> Any:
    gather, whole = PETSc.Scatter.toAll(vector)
    gather.scatter(vector, whole)
    return whole.array.copy()


def main(system_path: str, figures_path: str, preconditioner: str) -> None:
    with np.load(system_path) as system:
        peer = Multigrid(dict(system), preconditioner)
        symmetric, is_solid = bool(system["symmetric"]), "coordinates" in system
    settings, variations = SETTINGS[preconditioner], VARIATIONS[preconditioner]
    if preconditioner == "gamg" and is_solid:
        settings = SOLID_GAMG
    if preconditioner == "gamg" and not symmetric:
        settings, variations = NONSYMMETRIC_GAMG, [{"pc_gamg_aggressive_coarsening": 1}]
    report(peer, settings, variations, figures_path)


def report(peer: Multigrid, settings: list[Setting], variations: list[Setting], path: str) -> None:
    run = tuning.fastest(partial(tuning.trial, peer), settings, variations)
    if _WORLD.rank == 0:
        run["petsc"] = ".".join(map(str, PETSc.Sys.getVersion()))
        Path(path).write_bytes(json.dumps(run).encode())


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
