"""An implicit time loop on scikit-fem: one set-up, new values at each step, and a warm start.

The heat equation ``∂u/∂t = κ(t) Δu + f`` on the unit square, by Crank-Nicolson, with a source that
moves round a circle. The loop runs twice: from the last solution, and from the last ten.
"""

import numpy as np
import skfem
from skfem.models.poisson import laplace, mass

import krylovgpu as kg

basis = skfem.Basis(skfem.MeshTri().refined(7), skfem.ElementTriP1())
free = basis.complement_dofs(basis.get_dofs())  # u = 0 on the boundary
K = laplace.assemble(basis)[free][:, free]
M = mass.assemble(basis)[free][:, free]
x, y = basis.doflocs[:, free]

end, steps = 0.4, 200
dt = end / steps


def conductivity(t):
    return 1 + t / end


def source(t):
    angle = 2 * np.pi * t / end
    return np.exp(
        -100 * ((x - 0.5 - 0.3 * np.cos(angle)) ** 2 + (y - 0.5 - 0.3 * np.sin(angle)) ** 2)
    )


def run(warm_start):
    # The analysis is done here, once. kg.Auto takes the same calls, and chooses for itself.
    solver = kg.CG(M + dt / 2 * K, preconditioner=kg.IC0(), warm_start=warm_start)
    u, iterations = np.zeros(len(free)), 0
    for t in dt * (np.arange(steps) + 0.5):
        half = dt / 2 * conductivity(t)
        solver.update(M + half * K)
        b = M @ (u + dt * source(t)) - half * (K @ u)
        result = solver.solve(b, x0=None if warm_start else u)
        u, iterations = result.x, iterations + result.iterations
    print(f"warm_start={warm_start}: {steps} steps took {iterations} iterations of {result.method}")
    return u, iterations


(plain, many), (warm, few) = run(0), run(10)
assert np.linalg.norm(warm - plain) < 1e-6 * np.linalg.norm(plain)
assert few <= many / 2
