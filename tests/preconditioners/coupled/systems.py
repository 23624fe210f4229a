"""Small systems of several kinds of physics, assembled with scikit-fem."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import curl, div, dot, grad, mul
from skfem.models import general, poisson

import krylovgpu as kg
from tests.support import on, random_values, residual


class Saddle(NamedTuple):
    F: Any
    B: Any
    mass: Any  # the pressure's
    C: Any = None

    def matrix(self, sign=1):
        C = None if self.C is None else sign * self.C
        return sp.block_array([[self.F, self.B.T], [sign * self.B, C]], format="csr")

    @property
    def labels(self):
        return np.repeat([0, 1], self.B.shape[::-1])


def square(m):
    return skfem.MeshTri.init_tensor(*[np.linspace(0, 1, m + 1)] * 2)


@cache
def flow(m, element="TriP2", reynolds=0, inertia=0, closed=False):
    """Walls on three sides, or on all. Linear velocities get a stabilised pressure."""
    mesh = square(m)
    u = skfem.Basis(mesh, skfem.ElementVector(getattr(skfem, f"Element{element}")()))
    p = u.with_element(skfem.ElementTriP1())
    free = u.complement_dofs(
        u.get_dofs(mesh.facets_satisfying(lambda x: closed | (x[0] < 1), True))
    )

    def carry(u, v, w):
        wind = np.array([4 * w.x[1] * (1 - w.x[1]), 0 * w.x[0]])
        return reynolds * dot(mul(grad(u), wind), v) + inertia * dot(u, v)

    F = poisson.vector_laplace.assemble(u) + skfem.BilinearForm(carry).assemble(u)
    C = -0.1 / m**2 * poisson.laplace.assemble(p) if element == "TriP1" else None
    B = -general.divergence.assemble(u, p)[:, free]
    return Saddle(F[free][:, free], B, poisson.mass.assemble(p), C)


@cache
def darcy(m):
    u = skfem.Basis(square(m), skfem.ElementTriRT0())
    p = u.with_element(skfem.ElementTriP0())
    F = skfem.BilinearForm(lambda u, v, w: (1 + 99 * (w.x[0] > 0.5)) * dot(u, v)).assemble(u)
    B = skfem.BilinearForm(lambda u, q, _: div(u) * q).assemble(u, p)
    return Saddle(F, B, poisson.mass.assemble(p))


class Edges(NamedTuple):
    A: Any
    gradient: Any
    coordinates: Any
    boundary: Any

    def inner(self):
        free = np.setdiff1d(np.arange(self.A.shape[0]), self.boundary)
        return Edges(self.A[free][:, free], self.gradient[free], self.coordinates, None)

    def options(self, **more):
        return kg.AMS(self.gradient, self.coordinates, **more)


@cache
def maxwell(m, alpha=(1, 1), beta=(1, 1), dimensions=3):
    """Each coefficient has one value in a box at the centre, and another outside it."""
    kind, element = (
        (skfem.MeshTet, skfem.ElementTetN0)
        if dimensions == 3
        else (skfem.MeshTri, skfem.ElementTriN1)
    )
    mesh = kind.init_tensor(*[np.linspace(-1, 1, m + 1)] * dimensions)

    def form(u, v, w):
        is_inside = abs(w.x).max(axis=0) < 0.5
        curls = dot(curl(u), curl(v)) if dimensions == 3 else curl(u) * curl(v)
        return np.where(is_inside, *alpha) * curls + np.where(is_inside, *beta) * dot(u, v)

    basis = skfem.Basis(mesh, element())
    A = skfem.BilinearForm(form, dtype=np.result_type(*beta, float)).assemble(basis)
    ends = np.sort((mesh.edges if dimensions == 3 else mesh.facets).T)
    G = sp.csr_array((np.tile([-1.0, 1], len(ends)), ends.ravel(), range(0, ends.size + 1, 2)))
    return Edges(sp.csr_array(A), G, mesh.p.T, basis.get_dofs().all())


def reservoir(m, phases=2, pressure=0):
    """A balance for each phase, in the pressure and all saturations but one, with upwind flow."""
    K, n, rng = kg.gallery.jumps((m, m), contrast=1e3, width=5), m * m, np.random.default_rng(0)
    carried = sp.diags_array([5.5, -5.0], offsets=[0, -1], shape=(n, n))
    J = sp.csr_array((phases * n, phases * n))
    places = np.roll(np.arange(phases), -pressure)
    for phase, share in enumerate(rng.dirichlet(np.ones(phases) * 5)):
        by_pressure, by_saturations = np.zeros((2, phases, phases))
        by_pressure[phase, places[0]] = share
        by_saturations[phase, places[1:]] = -0.7 if phase == 0 else np.arange(1, phases) == phase
        J += sp.kron(K, by_pressure, "csr") + sp.kron(carried, by_saturations, "csr")
    J.eliminate_zeros()
    return J


@cache
def waves(m, points=12, absorbing=True):
    """The matrix, its mass without k², and k."""
    basis, k = skfem.Basis(square(m), skfem.ElementTriP1()), 2 * np.pi * m / points
    mass = poisson.mass.assemble(basis)
    A = poisson.laplace.assemble(basis) - k**2 * mass
    if absorbing:
        A = A - 1j * k * poisson.mass.assemble(basis.boundary())
    return sp.csr_array(A), sp.csr_array(mass), k


def steps(method, A, options, device, b=None, rtol=1e-8, **more):
    """Of a solve that SciPy confirms. By default b is consistent."""
    b = A @ random_values(A.shape[0], A.dtype) if b is None else b
    result = method(on(device, A), preconditioner=options, rtol=rtol, maxiter=600, **more).solve(b)
    assert residual(A, result.x, b) <= rtol
    return result.iterations
