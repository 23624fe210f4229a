"""The benchmark's systems."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from krylovgpu import gallery

RTOL = 1e-8
DEFINITE = ["d7-32", "d7-64", "d7-160", "d5-1000", "d27-100", "cloud-1M"]

BUILDERS: dict[str, Callable[[], Any]] = {
    "d7-10": partial(gallery.diffusion, (10,) * 3),
    "d7-32": partial(gallery.diffusion, (32,) * 3),
    "d7-64": partial(gallery.diffusion, (64,) * 3),
    "d7-100": partial(gallery.diffusion, (100,) * 3),
    "d7-160": partial(gallery.diffusion, (160,) * 3),
    "d5-1000": partial(gallery.diffusion, (1000,) * 2),
    "d27-100": partial(gallery.diffusion, (100,) * 3, full=True),
    "cloud-1M": partial(gallery.cloud, 1_000_000),
    "bordered-300": lambda: with_long_rows(gallery.diffusion((300,) * 2), 2),
    "convection-32": partial(gallery.convection, 32),
    "convection-128": partial(gallery.convection, 128),
    "elasticity-70": partial(gallery.elasticity, (70,) * 3),
    "elasticity-41": partial(gallery.elasticity, (41,) * 3),
    "anisotropic-59": partial(gallery.anisotropic, (59,) * 3),
    "jumps-59": partial(gallery.jumps, (59,) * 3),
    "neumann-59": partial(gallery.neumann, (59,) * 3),
    "d7-24": partial(gallery.diffusion, (24,) * 3),
    "convection-24": partial(gallery.convection, 24),
    "elasticity-12": partial(gallery.elasticity, (12,) * 3),
    "stokes-64": lambda: taylor_hood(64),
    "d5-250": partial(gallery.diffusion, (250,) * 2),
    "d27-40": partial(gallery.diffusion, (40,) * 3, full=True),
    "cloud-62k": partial(gallery.cloud, 62_500),
}


def build(names: Iterable[str]) -> dict[str, Any]:
    names = list(dict.fromkeys(names))
    with ThreadPoolExecutor() as pool:
        return dict(zip(names, pool.map(lambda name: BUILDERS[name](), names), strict=True))


def right_hand_side(n: int) -> Any:
    return np.random.default_rng(1).standard_normal(n)


def with_long_rows(A: Any, count: int) -> Any:
    """`A` plus the Laplacian of weak connections from `count` unknowns to all the others."""
    n = A.shape[0]
    hubs = np.repeat(np.linspace(0, n - 1, count).astype(int), n)
    connections = sp.coo_array(
        (np.full(len(hubs), 1 / n), (hubs, np.tile(np.arange(n), count))), (n, n)
    )
    connections = connections.tocsr() + connections.T
    return sp.csr_array(A + sp.diags_array(connections.sum(axis=1)) - connections)


def taylor_hood(m: int) -> Any:
    """Stokes flow in a square with one open side."""
    import skfem
    from skfem.models import general, poisson

    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, m + 1)] * 2)
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    free = velocity.complement_dofs(
        velocity.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 1, True))
    )
    K = poisson.vector_laplace.assemble(velocity)[free][:, free]
    B = general.divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))[:, free]
    return sp.block_array([[K, B.T], [B, None]], format="csr")


def to_device(device: str, operand: Any) -> Any:
    if device == "cpu":
        return operand
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(sp.csr_matrix(operand)) if sp.issparse(operand) else cupy.asarray(operand)


def resident(device: str, matrix: Any) -> tuple[Any, Any]:
    """The matrix and its right-hand side, on `device`."""
    return to_device(device, matrix), to_device(device, right_hand_side(matrix.shape[0]))


def true_residual(A: Any, x: Any, b: Any) -> float:
    """By SciPy's or CuPy's own product, never by krylovgpu's."""
    return float(np.linalg.norm(b - A @ x) / np.linalg.norm(b))


def poisson_on_gpu(m: int) -> Any:
    """Built on the device, because the host would take minutes."""
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    rows = cupy.arange(m**3, dtype="i4")
    offsets = cupy.array([-m * m, -m, -1, 0, 1, m, m * m], "i4")
    present = cupy.ones((m**3, 7), bool)
    for k, stride in enumerate([m * m, m, 1]):
        present[:, k], present[:, 6 - k] = rows // stride % m > 0, rows // stride % m < m - 1
    indptr = cupy.zeros(m**3 + 1, "i4")
    indptr[1:] = present.sum(axis=1).cumsum()
    values = cupy.broadcast_to(cupy.where(offsets == 0, 6.0, -1.0), present.shape)[present]
    return csr_matrix((values, (rows[:, None] + offsets)[present], indptr), shape=(m**3, m**3))


def csr_bytes(A: Any) -> int:
    """With 32-bit indices, whatever the library chose."""
    return A.data.nbytes + 4 * (A.indices.size + A.indptr.size)
