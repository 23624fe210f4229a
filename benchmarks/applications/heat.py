"""Heat, conducted and carried."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dot, grad, jump
from skfem.models import poisson

from benchmarks.applications.grids import shaken_triangles, stored_mesh
from benchmarks.applications.problem import Problem, eliminated


def graded_poisson(refine: int = 1, order: int = 1) -> Problem:
    """A heated cube less one octant, 8 times finer along the re-entrant edges; order 1 or 2."""
    element = skfem.ElementTetP1() if order == 1 else skfem.ElementTetP2()
    basis = skfem.Basis(stored_mesh("fichera", refine), element, intorder=order)
    A, b = poisson.laplace.assemble(basis), poisson.unit_load.assemble(basis)
    # By position, since finding the boundary's facets takes most of the time on a fine mesh.
    x = basis.doflocs
    on_boundary = np.isclose(abs(x), 1).any(axis=0) | (x > -1e-9).all(axis=0)
    return eliminated(A, b, np.flatnonzero(on_boundary))


def interior_penalty(refine: int = 0) -> Problem:
    """Heat round the cylinder, by symmetric interior-penalty DG of order 2."""
    mesh, element = stored_mesh("cylinder", refine), skfem.ElementDG(skfem.ElementTriP2())

    def faces(u: Any, v: Any, w: Any) -> Any:
        ju, jv = jump(w, u, v)
        return 30 * ju * jv / w.h - (dot(grad(u), w.n) * jv + dot(grad(v), w.n) * ju) / 2

    def walls(u: Any, v: Any, w: Any) -> Any:
        return 30 * u * v / w.h - dot(grad(u), w.n) * v - dot(grad(v), w.n) * u

    basis = skfem.Basis(mesh, element)
    sides = [skfem.InteriorFacetBasis(mesh, element, side=side) for side in (0, 1)]
    A = poisson.laplace.assemble(basis) + skfem.asm(skfem.BilinearForm(faces), sides, sides)
    A = sp.csr_array(A + skfem.BilinearForm(walls).assemble(basis.boundary()))
    return Problem(sp.csr_array((A + A.T) / 2), poisson.unit_load.assemble(basis), block_size=6)


def rotated_anisotropy(size: int = 300, seed: int = 0, ratio: float = 1e-3) -> Problem:
    """Heat in a material that conducts far better along fibres at 30° than across them."""
    basis = skfem.Basis(shaken_triangles(size, seed), skfem.ElementTriP1())
    fibre = np.array([np.cos(np.pi / 6), np.sin(np.pi / 6)])[:, None, None]
    along = skfem.BilinearForm(lambda u, v, _: dot(fibre, grad(u)) * dot(fibre, grad(v)))
    A = (1 - ratio) * along.assemble(basis) + ratio * poisson.laplace.assemble(basis)
    return eliminated(A, poisson.unit_load.assemble(basis), basis.get_dofs().all())


def recirculation(size: int = 300, seed: int = 0, peclet: float = 1e4) -> Problem:
    """Heat carried round a cavity from one hot wall, with streamline upwinding (SUPG)."""

    def form(u: Any, v: Any, w: Any) -> Any:
        x, y = 2 * np.array(w.x) - 1
        wind = np.array([y * (1 - x**2), x * (y**2 - 1)])
        tau = 1 / np.hypot(2 * size * np.hypot(*wind), 12 * size**2 / peclet)
        return dot(grad(u), grad(v)) / peclet + dot(wind, grad(u)) * (v + tau * dot(wind, grad(v)))

    basis = skfem.Basis(shaken_triangles(size, seed), skfem.ElementTriP1())
    A, hot = skfem.BilinearForm(form).assemble(basis), 1.0 * (basis.doflocs[0] == 1)
    return eliminated(A, basis.zeros(), basis.get_dofs().all(), hot)
