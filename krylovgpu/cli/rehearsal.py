"""Short solves that between them use the kernels of the usual methods, and so compile them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from krylovgpu import auto, gallery
from krylovgpu.backends.arrays import DType
from krylovgpu.preconditioners import AMG, IC0, ILU0, Jacobi, rigid_body_modes
from krylovgpu.solvers import CG, GMRES, MINRES, BiCGStab

# Small systems take other kernels than large ones: on the CPU, those for one thread.
_SIDES = {"small": 12, "large": 32}
_STEPS = 40
_METHODS = [
    *((CG, M) for M in (None, Jacobi, IC0, AMG)),
    *((MINRES, M) for M in (Jacobi, AMG)),
    *((solver, M) for solver in (BiCGStab, GMRES) for M in (None, Jacobi, ILU0, AMG)),
]


class Rehearsal(NamedTuple):
    """With no `solver`, the method is left to `Auto`."""

    size: str
    problem: str
    solver: Any = None
    preconditioner: Any = None

    @property
    def methods(self) -> list[str]:
        return [method.__name__ for method in (self.solver, self.preconditioner) if method]

    def __str__(self) -> str:
        return f"{' + '.join(self.methods) or 'Auto'} on {self.size} {self.problem}"

    def run(self, device: str, dtype: DType, with_update: bool = True) -> None:
        side, options = _SIDES[self.size], {}
        if self.problem == "elasticity":
            shape = (side * 2 // 3,) * 3
            A, nodes = gallery.elasticity(shape), gallery.elasticity_nodes(shape)
            options = {"near_nullspace": rigid_body_modes(nodes)}
        elif self.problem == "convection":
            A = gallery.convection(side)
        else:
            A = gallery.diffusion((side,) * 3)
        A, settings = A.astype(dtype), {"device": device, "maxiter": _STEPS}
        if self.solver:
            M = self.preconditioner and self.preconditioner(**options)
            solver = self.solver(A, preconditioner=M, **settings)
        else:
            solver = auto.Auto(A, **settings)  # type: ignore[arg-type]
        solver.solve(np.ones(A.shape[0], dtype))
        if with_update:
            solver.update(2 * A)


def rehearsals() -> Iterator[Rehearsal]:
    for size in _SIDES:
        for solver, M in _METHODS:
            yield Rehearsal(
                size, "diffusion" if solver in (CG, MINRES) else "convection", solver, M
            )
        yield Rehearsal(size, "elasticity", CG, AMG)
        yield from (Rehearsal(size, each) for each in ("diffusion", "convection", "elasticity"))
