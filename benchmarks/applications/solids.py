"""Linear elasticity."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from scipy import ndimage
from scipy.sparse.linalg import splu
from skfem.models import elasticity, poisson

from benchmarks.applications.grids import stored_mesh
from benchmarks.applications.problem import Array, Problem, eliminated


def solid(mesh: str = "bracket", refine: int = 0, order: int = 1, ratio: float = 0.3) -> Problem:
    """A steel slab with three holes, clamped at one end, under its own weight."""
    element = skfem.ElementTetP1() if order == 1 else skfem.ElementTetP2()
    basis = skfem.Basis(stored_mesh(mesh, refine), element, intorder=order)
    A = stiffness(basis, *elasticity.lame_parameters(2e11, ratio))
    b = np.kron(poisson.unit_load.assemble(basis), [0, 0, -7.7e4])
    clamped = basis.doflocs[0] < 1e-6
    fixed, free = np.flatnonzero(clamped.repeat(3)), basis.doflocs.T[~clamped]
    return eliminated(A, b, fixed, coordinates=free, block_size=3)


def stiffness(basis: skfem.Basis, lam: float, mu: float) -> sp.csr_array:
    """scikit-fem's `linear_elasticity` from a scalar basis; its own takes minutes when large."""
    nodes, n = basis.element_dofs.T.astype(np.int64), int(basis.N)
    pairs, places = np.unique(n * nodes[:, :, None] + nodes[:, None], return_inverse=True)
    # By axis, element, shape function and quadrature point.
    slopes = np.stack([shape.grad for (shape,) in basis.basis], axis=2)
    weighted, G = slopes * basis.dx[:, None], np.empty((len(pairs), 3, 3))
    for i, j in np.ndindex(3, 3):  # ∫ ∂ᵢφ ∂ⱼψ
        G[:, i, j] = np.bincount(places.ravel(), (weighted[i] @ slopes[j].mT).ravel())
    blocks = lam * G + mu * (G.mT + np.einsum("kii,lm->klm", G, np.eye(3)))
    return sp.bsr_array((blocks, pairs % n, np.searchsorted(pairs, n * np.arange(n + 1)))).tocsr()


def _direct(A: Any, b: Array) -> Array:
    return np.asarray(splu(A.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(b))


def _cantilever(density: Array, void: float) -> tuple[Problem, Array, Array]:
    """On cubes; also the stiffness of one cube, and the unknowns of each."""
    cube = skfem.Basis(skfem.MeshHex(), skfem.ElementVector(skfem.ElementHex1()), intorder=3)
    K = elasticity.linear_elasticity(*elasticity.lame_parameters(1, 0.3)).assemble(cube).toarray()
    grid = tuple(count + 1 for count in density.shape)
    corners = np.indices(density.shape).reshape(3, -1, 1) + cube.mesh.p.astype(int)[:, None]
    dofs = (3 * np.ravel_multi_index(tuple(corners), grid)[..., None] + range(3)).reshape(-1, 24)
    values = np.outer(void + (1 - void) * density**3, K + K.T).ravel() / 2
    A = sp.csr_array((values, (np.repeat(dofs, 24), np.tile(dofs, 24).ravel())))
    load, wall = np.zeros((*grid, 3)), grid[1] * grid[2]
    load[-1, :, 0, 2] = -1
    nodes = 1.0 * np.indices(grid).reshape(3, -1).T[wall:]
    return eliminated(A, load.ravel(), np.arange(3 * wall), coordinates=nodes), K, dofs


def optimised_cantilever(size: int = 20, void: float = 1e-9) -> Problem:
    """A SIMP design at 30% volume: optimised on a coarse grid, then refined and sharpened."""
    density = np.full((24, 8, 12), 0.3)
    for _ in range(20):
        state, K, dofs = _cantilever(density, 1e-6)
        u = np.pad(_direct(state.A, state.b), (dofs.max() + 1 - len(state.b), 0))[dofs]
        energy = density**3 * ((u @ K) * u).sum(axis=1).reshape(density.shape)
        wish = np.sqrt(density * ndimage.gaussian_filter(energy, 0.6))
        for _ in range(40):
            moved = np.clip(wish, np.maximum(density - 0.2, 1e-3), np.minimum(density + 0.2, 1))
            wish *= 0.3 / moved.mean()
        density = moved
    fine = np.clip(3 * ndimage.zoom(density, size / 10, order=1) - 0.8, 0, 1)
    return replace(_cantilever(fine, void)[0], block_size=3)
