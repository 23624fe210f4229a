"""Meshes, tensor grids and graphs.

The meshes in `meshes/` were made with Netgen, and are refined uniformly.
"""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.spatial import Delaunay

from benchmarks.applications.problem import Array


def shaken_triangles(size: int, seed: int) -> skfem.MeshTri:
    """The unit square, triangulated through the points of a shaken grid."""
    points = np.indices((size + 1, size + 1)).reshape(2, -1).T / size
    shifts = np.random.default_rng(seed).uniform(-0.35, 0.35, points.shape) / size
    points += shifts * ((points > 0) & (points < 1))
    return skfem.MeshTri(points.T.copy(), Delaunay(points).simplices.T.copy())


def graph_laplacian(first: Array, second: Array, weights: Array) -> sp.csr_array:
    W = sp.csr_array((weights, (first, second)), shape=(max(first.max(), second.max()) + 1,) * 2)
    return sp.csr_array(sp.diags_array((W + W.T).sum(axis=1)) - W - W.T)


def grid_faces(widths: list[Array], conductivity: Array) -> tuple[Array, Array, Array]:
    """The cells on both sides of each face of a tensor grid, and its two-point transmissibility."""
    h = np.array(np.meshgrid(*widths, indexing="ij"))
    cells, resistance = np.arange(h[0].size).reshape(h[0].shape), h**2 / (2 * h.prod(axis=0))
    parts = []
    for axis, along in enumerate(resistance / conductivity):
        c, r = np.moveaxis(cells, axis, 0), np.moveaxis(along, axis, 0)
        parts.append((c[:-1].ravel(), c[1:].ravel(), 1 / (r[:-1] + r[1:]).ravel()))
    first, second, weights = map(np.concatenate, zip(*parts, strict=True))
    return first, second, weights


def stored_mesh(name: str, refine: int) -> Any:
    stored = np.load(Path(__file__).parent / "meshes" / f"{name}.npz")
    points, cells = stored["points"].T.astype(float), stored["cells"].T.astype(np.int32)
    kind = skfem.MeshTet if len(points) == 3 else skfem.MeshTri
    return kind(points.copy(), cells.copy()).refined(refine)
