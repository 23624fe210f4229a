"""Electromagnetic fields and sound."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import curl, dot
from skfem.models import poisson

from benchmarks.applications.grids import shaken_triangles, stored_mesh
from benchmarks.applications.problem import Problem, eliminated


def eddy_currents(refine: int = 0, conductivity: float = 1.0) -> Problem:
    """Definite curl-curl on lowest-order edge elements, driven by a ring of current."""

    def current(v: Any, w: Any) -> Any:
        x, y, z = w.x
        return np.exp(-30 * ((np.hypot(x, y) - 0.5) ** 2 + (z + 0.5) ** 2)) * (x * v[1] - y * v[0])

    mesh = stored_mesh("fichera", refine)
    basis = skfem.Basis(mesh, skfem.ElementTetN0(), intorder=2)
    form = skfem.BilinearForm(lambda u, v, _: dot(curl(u), curl(v)) + conductivity * dot(u, v))
    ends, fixed = np.sort(mesh.edges.T), basis.get_dofs().all()
    G = sp.csr_array((np.tile([-1.0, 1.0], len(ends)), ends.ravel(), range(0, ends.size + 1, 2)))
    known = {"auxiliary": G[np.setdiff1d(np.arange(basis.N), fixed)], "coordinates": mesh.p.T}
    return eliminated(
        form.assemble(basis), skfem.LinearForm(current).assemble(basis), fixed, **known
    )


def helmholtz(size: int = 250, seed: int = 0) -> Problem:
    """A point source in a layered medium with absorbing sides, at 15 points a wavelength."""
    basis, k = (
        skfem.Basis(shaken_triangles(size, seed), skfem.ElementTriP1()),
        2 * np.pi * size / 15,
    )

    def weighted(where: Any, power: int) -> Any:
        form = skfem.BilinearForm(lambda u, v, w: (k / (1 + w.x[1] // 0.34 / 2)) ** power * u * v)
        return form.assemble(where)

    A = poisson.laplace.assemble(basis) - weighted(basis, 2) - 1j * weighted(basis.boundary(), 1)
    return Problem(sp.csr_array(A), basis.point_source(np.array([0.5, 0.1])).astype(complex))
