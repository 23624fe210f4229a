"""A coil above a conducting plate, one time step after it is switched on: CG with AMS.

The unknown is the magnetic vector potential, on lowest-order edge elements. It draws
eddy_currents.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import cg
from skfem.helpers import curl, dot

import krylovgpu as kg

mesh = skfem.MeshTet.init_tensor(*[np.linspace(-1, 1, 17)] * 3)
basis = skfem.Basis(mesh, skfem.ElementTetN0())


@skfem.BilinearForm
def induction(u, v, w):
    conductivity = np.where(abs(w.x[2] + 0.125) < 0.125, 300, 0.1)
    return dot(curl(u), curl(v)) + conductivity * dot(u, v)


@skfem.LinearForm
def coil(v, w):
    x, y, z = w.x
    return np.exp(-60 * ((np.hypot(x, y) - 0.45) ** 2 + (z - 0.35) ** 2)) * (x * v[1] - y * v[0])


# The discrete gradient. In scikit-fem, an edge points from its lower node to its higher one.
ends = np.sort(mesh.edges.T)
G = sp.csr_array((np.tile([-1.0, 1.0], len(ends)), ends.ravel(), range(0, ends.size + 1, 2)))

# The edges on the boundary leave A and G alike. All nodes stay.
free = basis.complement_dofs(basis.get_dofs())
A, b = induction.assemble(basis)[free][:, free], coil.assemble(basis)[free]
result = kg.CG(A, preconditioner=kg.AMS(G[free], mesh.p.T)).solve(b)
print(result)

slow, _ = cg(A, b, rtol=1e-10, M=sp.diags_array(1 / A.diagonal()))
assert np.linalg.norm(result.x - slow) < 1e-5 * np.linalg.norm(slow)

potential = basis.zeros()
potential[free] = result.x
field, (x, y, z) = basis.interpolate(potential).curl.mean(axis=2), mesh.p[:, mesh.t].mean(axis=1)
cut = abs(y) < 0.04
figure, ax = plt.subplots(subplot_kw={"aspect": "equal", "title": "The plate screens the coil"})
colours = ax.tricontourf(x[cut], z[cut], np.linalg.norm(field[:, cut], axis=0), 20)
ax.axhspan(-0.25, 0, fill=False, edgecolor="white")
figure.colorbar(colours, label="magnetic flux density")
figure.savefig("eddy_currents.png")
