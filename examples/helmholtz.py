"""Sound from a point source through a lens: BiCGStab with the shifted Laplacian.

The sides absorb, and there are 12 points to a wavelength or more. It draws helmholtz.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import skfem
from scipy.sparse.linalg import spsolve
from skfem.models.poisson import laplace, mass

import krylovgpu as kg

mesh, k = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 151)] * 2), 55
basis = skfem.Basis(mesh, skfem.ElementTriP1())


@skfem.BilinearForm
def medium(u, v, w):
    return np.where(np.hypot(w.x[0] - 0.45, w.x[1] - 0.5) < 0.2, 1.4 * k, k) ** 2 * u * v


A = laplace.assemble(basis) - medium.assemble(basis) - 1j * k * mass.assemble(basis.boundary())
b = basis.point_source(np.array([0.05, 0.5]))

# The row sums of A give the term with k², so the preconditioner needs no hint.
result = kg.BiCGStab(A, preconditioner=kg.ShiftedLaplacian()).solve(b)
print(result)
assert np.allclose(result.x, spsolve(A.tocsc(), b), atol=1e-6)

figure, ax = plt.subplots(subplot_kw={"aspect": "equal", "title": "Sound through a lens"})
waves = ax.tripcolor(*mesh.p, mesh.t.T, result.x.real, shading="gouraud", cmap="RdBu")
waves.set_clim(-0.1, 0.1)
ax.add_patch(plt.Circle((0.45, 0.5), 0.2, fill=False))
figure.colorbar(waves, label="pressure")
figure.savefig("helmholtz.png")
