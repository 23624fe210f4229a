"""Incompressible flow."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dot, grad, mul
from skfem.models import general, poisson

from benchmarks.applications.grids import graph_laplacian, grid_faces, stored_mesh
from benchmarks.applications.problem import Array, Problem, eliminated


def cylinder_flow(refine: int = 0, reynolds: float = 0.0) -> Problem:
    """Taylor-Hood flow past a cylinder: Stokes, or with `reynolds` an Oseen step."""

    def stream(x: Array, y: Array) -> Array:
        return (3 * y**2 - 2 * y**3 - 0.485) * (
            1 - 0.125**2 / ((x - 1) ** 2 + (y - 0.49) ** 2)
        ) ** 2

    mesh = stored_mesh("cylinder", refine)
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    pressure = velocity.with_element(skfem.ElementTriP1())
    K, B = (
        poisson.vector_laplace.assemble(velocity),
        -general.divergence.assemble(velocity, pressure),
    )
    if reynolds:
        x, y = np.array(velocity.global_coordinates())
        wind = np.array([stream(x, y + 1e-20j).imag, -stream(x + 1e-20j, y).imag]) * 1e20
        carry = skfem.BilinearForm(lambda u, v, _: dot(mul(grad(u), wind), v))
        K = K + 4 * reynolds * carry.assemble(velocity)
    walls = velocity.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 4 - 1e-6, True)).all()
    state, (x, y) = np.zeros(velocity.N + pressure.N), velocity.doflocs[:, ::2]
    state[: velocity.N : 2] = 6 * y * (1 - y) * (x < 1e-6)
    result = eliminated(sp.block_array([[K, B.T], [B, None]]), 0 * state, walls, state)
    mass = sp.csr_array(poisson.mass.assemble(pressure))
    return replace(result, fields=(int(velocity.N) - len(walls), int(pressure.N)), auxiliary=mass)


def channel_pressure(size: int = 42, finite_elements: bool = False) -> Problem:
    """A projection step between walls, where cells are some 1,000 times longer than high."""
    line = np.linspace(0, 1, size + 1)
    axes = [2 * np.pi * line, np.tanh(4.5 * (2 * line - 1)), np.pi * line]
    if finite_elements:
        basis = skfem.Basis(skfem.MeshHex.init_tensor(*axes), skfem.ElementHex1(), intorder=3)
        A, volumes = poisson.laplace.assemble(basis), poisson.unit_load.assemble(basis)
        x, y, z = basis.doflocs
    else:
        widths = [np.diff(axis) for axis in axes]
        A, volumes = (
            graph_laplacian(*grid_faces(widths, np.ones(1))),
            np.einsum("i,j,k", *widths).ravel(),
        )
        centres = np.meshgrid(*((axis[1:] + axis[:-1]) / 2 for axis in axes), indexing="ij")
        x, y, z = np.reshape(centres, (3, -1))
    divergence = (1 - y**2) * np.cos(x + 2 * y) * np.cos(2 * z) + y * np.sin(3 * x + z)
    b = volumes * (divergence - np.average(divergence, weights=volumes))
    return Problem(sp.csr_array(A), b, singular=True)
