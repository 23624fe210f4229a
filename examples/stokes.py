"""A saddle point: Stokes flow by MINRES, with one preconditioner for each field.

Flow through a channel on Taylor-Hood elements, which hold the exact solution:
``u = (4y(1 − y), 0)`` and ``p = 8(1 − x)``. It draws stokes.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
import skfem
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace

import krylovgpu as kg

mesh = skfem.MeshTri().refined(5).with_defaults()
velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
pressure = velocity.with_element(skfem.ElementTriP1())
K, D = vector_laplace.assemble(velocity), divergence.assemble(velocity, pressure)

exact_u = velocity.project(lambda x: np.array([4 * x[1] * (1 - x[1]), 0 * x[1]]))
exact_p = 8 * (1 - pressure.doflocs[0])

# The velocity is given at the inlet and the walls; the outlet is open.
fixed = velocity.get_dofs(["left", "top", "bottom"]).all()
free = velocity.complement_dofs(fixed)
viscous, B = K[free][:, free], -D[:, free]
A = sp.block_array([[viscous, B.T], [B, None]])
b = np.concatenate([-K[free][:, fixed] @ exact_u[fixed], D[:, fixed] @ exact_u[fixed]])

# The rows with a zero diagonal are the pressure's, so the fields need no labels.
result = kg.MINRES(A, preconditioner=kg.FieldSplit(), rtol=1e-10).solve(b)
print(result)

u = exact_u.copy()
u[free], p = np.split(result.x, [len(free)])
errors = np.abs(u - exact_u).max(), np.abs(p - exact_p).max()
print("largest errors: {:.1e} in the velocity, {:.1e} in the pressure".format(*errors))
assert max(errors) < 1e-4

figure, ax = plt.subplots(subplot_kw={"aspect": "equal", "title": "Stokes flow in a channel"})
figure.colorbar(ax.tripcolor(*mesh.p, mesh.t.T, p, shading="gouraud"), label="pressure")
shown = (mesh.p[0] * 4 % 1 == 0) & (mesh.p[1] * 16 % 1 == 0) & (mesh.p[0] < 1)
ax.quiver(*mesh.p[:, shown], *u[velocity.nodal_dofs[:, shown]], color="white", scale=5)
figure.savefig("stokes.png")
