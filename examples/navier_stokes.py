"""A cavity under a moving lid at Re = 100: Picard steps, each an Oseen system, with `update`.

The walls close the cavity, so the pressure is fixed only up to a constant. It draws
navier_stokes.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dot, grad, mul
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace

import krylovgpu as kg

mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 33)] * 2)
velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
K = vector_laplace.assemble(velocity) / 100
D = divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))
convection = skfem.BilinearForm(lambda u, v, w: dot(mul(grad(u), w.wind), v))

fixed, (x, y) = velocity.get_dofs().all(), velocity.doflocs[:, ::2]
free, u = velocity.complement_dofs(fixed), velocity.zeros()
u[::2] = (y == 1) & (x > 0) & (x < 1)

state = None
for step in range(6):
    F = K + convection.assemble(velocity, wind=velocity.interpolate(u))
    A = sp.block_array([[F[free][:, free], -D[:, free].T], [-D[:, free], None]])
    b = np.concatenate([-F[free][:, fixed] @ u[fixed], D[:, fixed] @ u[fixed]])
    if step < 2:  # the first wind is still, so its pattern and its choices are those of Stokes flow
        solver = kg.GMRES(A, preconditioner=kg.FieldSplit())
    else:
        solver.update(A)
    result = solver.solve(b, state)
    state = result.x
    u[free] = state[: len(free)]
    print(f"{result.iterations} steps")

backflow = u[::2][x == 0.5].min()
print(f"the strongest backflow on the centre line is {backflow:.3f}")
assert -0.22 < backflow < -0.20  # −0.21 in the literature

figure, ax = plt.subplots(subplot_kw={"aspect": "equal", "title": "A driven cavity at Re = 100"})
grid, (across, up) = np.linspace(0, 1, 33), u[velocity.nodal_dofs].reshape(2, 33, 33)
lines = ax.streamplot(grid, grid, across.T, up.T, color=np.hypot(across, up).T, density=1.4)
figure.colorbar(lines.lines, label="speed")
figure.savefig("navier_stokes.png")
