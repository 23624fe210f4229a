"""Poisson's equation on a cube, in which each MPI rank builds and keeps only its own rows.

mpiexec -n 2 python -m mpi4py examples/distributed_poisson.py [POINTS ALONG AN EDGE]
"""

import sys

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

import krylovgpu as kg
from krylovgpu.distributed import DistributedMatrix

comm = MPI.COMM_WORLD
m = int(sys.argv[1]) if len(sys.argv) > 1 else 64
n, h = m**3, 1 / (m + 1)

rows = np.arange(n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size)
points = np.column_stack(np.unravel_index(rows, (m, m, m)))
# Each row has its diagonal entry, and an entry for each neighbour that is inside the cube.
columns = rows[:, None] + [-m * m, -m, -1, 0, 1, m, m * m]
inside = np.column_stack([points > 0, np.full(len(rows), True), points[:, ::-1] < m - 1])
values = np.where(columns == rows[:, None], 6.0, -1.0) / h**2
indptr = np.append(0, inside.sum(axis=1).cumsum())
A = DistributedMatrix(sp.csr_array((values[inside], columns[inside], indptr), (len(rows), n)), comm)

# Second differences are exact for u = x(1 − x) y(1 − y) z(1 − z).
fx, fy, fz = ((points + 1) * h * (1 - (points + 1) * h)).T
exact, b = fx * fy * fz, 2 * (fx * fy + fy * fz + fz * fx)

result = kg.solve(A, b)
error = comm.allreduce(np.abs(result.x - exact).max(initial=0), MPI.MAX)
assert error < 1e-8
if comm.rank == 0:
    print(A, result, f"largest error {error:.1e}", sep="\n")
