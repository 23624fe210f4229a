"""A preconditioner of your own: two levels, composed of a triangular plan and a coarse solver.

Gauss-Seidel sweeps remove the rough error, and a solve on patches of 4 × 4 points the smooth.
"""

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg

m = 128
A, b = kg.gallery.diffusion((m, m)), np.ones(m * m)

patches = sp.kron(sp.eye_array(m // 4), np.ones((4, 1)))
P = sp.kron(patches, patches, format="csr")
coarse = kg.Krylov("cg", kg.IC0(), rtol=1e-2).build(P.T @ A @ P)
forward, backward = kg.TriangularPlan(A), kg.TriangularPlan(A, lower=False)


def two_levels(r):
    z = forward.solve(r)
    z += P @ coarse.solve(P.T @ (r - A @ z)).x
    return z + backward.solve(r - A @ z)


# The coarse solve is loose, so the preconditioner varies, and GMRES must be flexible.
result = kg.GMRES(A, preconditioner=two_levels, flexible=True).solve(b)
sweeps_alone = kg.GMRES(A, preconditioner=forward).solve(b)
print(result, sweeps_alone, sep="\n")
assert result.converged
assert result.iterations < sweeps_alone.iterations / 10
