"""Flow through porous rock."""

from itertools import product

import numpy as np
import pyamg
import scipy.sparse as sp
from scipy import ndimage

from benchmarks.applications.grids import graph_laplacian, grid_faces
from benchmarks.applications.problem import Array, Problem


def _reservoir(size: int, seed: int) -> tuple[tuple[Array, Array, Array], Array, Array]:
    """Faces, well indices and well pressures of a five-spot in rock that spans 8 decades."""
    shape, rng = (size, 2 * size, size // 2), np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(shape), (1.5, 4, 0.4))
    field = field / field.std() + 0.7 * rng.standard_normal(shape[2])
    k = 10 ** (1 + np.clip(1.5 * field, -4, 4))
    widths = [np.full(count, feet) for count, feet in zip(shape, (20.0, 10.0, 2.0), strict=True)]
    wells, pressures = np.zeros((2, *shape))
    for i, j in [(size // 2, size), *product((0, -1), repeat=2)]:
        wells[i, j], pressures[i, j] = 5 * k[i, j], 10.0 if j == size else 4.0
    return grid_faces(widths, np.array([k, k, k / 10])), wells.ravel(), pressures.ravel()


def reservoir_pressure(size: int = 46, seed: int = 0) -> Problem:
    """Incompressible flow between five wells through layered, lognormal rock."""
    faces, wells, pressures = _reservoir(size, seed)
    return Problem(sp.csr_array(graph_laplacian(*faces) + sp.diags_array(wells)), wells * pressures)


def two_phase_jacobian(size: int = 34, seed: int = 0, courant: float = 10.0) -> Problem:
    """A Newton step of a water flood: water and oil balances, for pressure and saturation."""
    (i, j, T), wells, bottom = _reservoir(size, seed)
    n, steady = len(wells), reservoir_pressure(size, seed)
    A = sp.csr_matrix(steady.A)
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    p = pyamg.ruge_stuben_solver(A).solve(steady.b, tol=1e-10, accel="cg", maxiter=300)
    s = 0.1 + 0.8 / (1 + np.exp(-3 * (p - np.quantile(p, 0.7))))
    faces, drop, inflow = sp.eye_array(n, format="csr"), p[i] - p[j], bottom > p
    D, upwind = faces[i] - faces[j], faces[np.where(drop > 0, i, j)]
    storage = (abs(D.T) @ abs(T * drop)).mean() / (2 * courant)  # pore volume over time step
    J, b, diag = sp.csr_array((2 * n, 2 * n)), np.empty((n, 2)), sp.diags_array
    for phase, (share, sign, viscosity) in enumerate([(s, 1, 0.3), (1 - s, -1, 3.0)]):
        mobility, slope = share**2 / viscosity, 2 * sign * share / viscosity
        at_well, carried = wells * np.where(inflow, (1 - phase) / 0.3, mobility), upwind @ mobility
        by_p = D.T @ diag(T * carried) @ D + diag(at_well + 1e-3 * storage * share)
        by_s = D.T @ diag(T * drop) @ upwind @ diag(slope)
        by_s += diag(sign * storage + wells * ~inflow * slope * (p - bottom))
        for unknown, part in enumerate((by_p, by_s)):
            J += sp.kron(part, sp.csr_array(([1.0], ([phase], [unknown])), shape=(2, 2)), "csr")
        b[:, phase] = -D.T @ (T * carried * drop) - at_well * (p - bottom)
    return Problem(J, b.ravel(), block_size=2)
