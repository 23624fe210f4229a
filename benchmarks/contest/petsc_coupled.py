"""Time the best setting of PETSc's field split, or of hypre's AMS, on a coupled system.

    mpiexec -n 2 python -m benchmarks.contest.petsc_coupled SYSTEM.npz FIGURES.json KIND

It runs in PETSc's own environment, so it imports nothing from krylovgpu.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from benchmarks.contest import petsc_ranks
from benchmarks.contest.tuning import Setting

_WORLD = PETSc.COMM_WORLD


def _under(prefix: str, options: Setting) -> Setting:
    return {prefix + name: value for name, value in options.items()}


_CYCLE = {"ksp_type": "preonly", "pc_type": "hypre", **petsc_ranks.BOOMER}
_GMRES = {
    "ksp_type": "gmres",
    "ksp_pc_side": "right",
    "ksp_gmres_cgs_refinement_type": "refine_ifneeded",
}
_SADDLE = _GMRES | {
    "pc_type": "fieldsplit",
    "pc_fieldsplit_type": "schur",
    "pc_fieldsplit_schur_fact_type": "upper",
    "fieldsplit_1_ksp_type": "preonly",
    **_under("fieldsplit_0_", _CYCLE),
}
_LUMPED = {"pc_fieldsplit_schur_precondition": "selfp", "fieldsplit_1_pc_type": "jacobi"}
_COMMUTATOR = {
    "pc_fieldsplit_schur_precondition": "self",
    "fieldsplit_1_pc_type": "lsc",
    "fieldsplit_1_pc_lsc_scale_diag": True,
    **_under("fieldsplit_1_lsc_", _CYCLE),
}
_TWO_STAGES = _GMRES | {
    "pc_type": "composite",
    "pc_composite_type": "multiplicative",
    "pc_composite_pcs": "fieldsplit,bjacobi",
    "sub_0_pc_fieldsplit_type": "additive",
    "sub_0_pc_fieldsplit_block_size": 2,
    **_under("sub_0_fieldsplit_0_", _CYCLE),
    **_under("sub_0_fieldsplit_1_", {"ksp_type": "richardson", "ksp_max_it": 0, "pc_type": "none"}),
}
_AMS = {"ksp_type": "cg", "pc_type": "hypre", "pc_hypre_type": "ams"}
_UNSCALED = {"fieldsplit_1_pc_lsc_scale_diag": False}
_JACOBI_SWEEPS = _under(
    "fieldsplit_0_pc_hypre_boomeramg_",
    {
        "relax_type_down": "l1scaled-Jacobi",
        "relax_type_up": "l1scaled-Jacobi",
        "grid_sweeps_all": 2,
    },
)
_LONGER = [{"ksp_gmres_restart": 100}, {"ksp_gmres_restart": 200}]
# The settings of each kind, and then the variations on the best.
KINDS = {
    "saddle": (
        [
            _SADDLE | _LUMPED,
            _SADDLE | _COMMUTATOR | _LONGER[1] | _JACOBI_SWEEPS,
            _SADDLE | _COMMUTATOR | _LONGER[1] | _UNSCALED,
        ],
        [{"ksp_gmres_restart": 30}, *_LONGER, {"fieldsplit_0_pc_hypre_boomeramg_agg_nl": 1}],
    ),
    "cpr": ([_TWO_STAGES], [{"sub_0_fieldsplit_0_pc_hypre_boomeramg_agg_nl": 1}]),
    "ams": ([_AMS | {"pc_hypre_ams_cycle_type": cycle} for cycle in (1, 7, 13, 14)], []),
}


class Coupled(petsc_ranks.Multigrid):
    def __init__(self, system: dict[str, Any], kind: str) -> None:
        self._points = system.pop("points", None)
        super().__init__(system, kind)
        if kind == "ams":
            G = sp.csr_array((system["g_data"], system["g_indices"], system["g_indptr"]))[self._own]
            nodes = len(self._points)
            self._nodes = slice(*(nodes * (_WORLD.rank + k) // _WORLD.size for k in range(2)))
            sizes = self._sizes, (self._nodes.stop - self._nodes.start, nodes)
            csr = G.indptr.astype(PETSc.IntType), G.indices.astype(PETSc.IntType), G.data
            self._gradient = PETSc.Mat().createAIJ(sizes, csr=csr, comm=_WORLD)

    def _choose(self, ksp: PETSc.KSP, setting: Setting) -> None:
        pc = ksp.getPC()
        ksp.setOperators(self._A)
        ksp.setFromOptions()
        if self._type == "saddle":
            labels = self._system["labels"][self._own]
            for field in range(2):
                rows = (self._own.start + np.flatnonzero(labels == field)).astype(PETSc.IntType)
                pc.setFieldSplitIS((str(field), PETSc.IS().createGeneral(rows, comm=_WORLD)))
        elif self._type == "ams":
            pc.setHYPREDiscreteGradient(self._gradient)
            pc.setCoordinates(self._points[self._nodes])


def main(system_path: str, figures_path: str, kind: str) -> None:
    with np.load(system_path) as system:
        peer = Coupled(dict(system), kind)
    petsc_ranks.report(peer, *KINDS[kind], figures_path)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
