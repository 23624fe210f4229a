"""Batches to solve, and checks of their answers that use NumPy and SciPy alone."""

import warnings

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import dominant, host, on, random_values, residual

METHODS = ["cg", "bicgstab", "gmres"]
JACOBI = kg.Jacobi()


def family(n, dtype, hermitian, count=5):
    """A pattern, values and b. Each member has its rows and columns scaled, and its own shift."""
    A = dominant(n, dtype, hermitian)
    rows, rng = A.tocoo().row, np.random.default_rng(1)
    scales = rng.uniform(0.7, 1.4, (count, n))
    shifts = rng.uniform(0, 3, (count, 1)) * (rows == A.indices)
    values = (A.data + shifts) * (scales[:, rows] * scales[:, A.indices])
    return A, values.astype(dtype), random_values((count, n), dtype, seed=2)


def on_full_pattern(*matrices):
    dense = np.array([A.toarray() if sp.issparse(A) else A for A in matrices], float)
    return sp.csr_array(np.ones(dense.shape[1:])), dense.reshape(len(dense), -1)


def member(pattern, values):
    return sp.csr_array((values, pattern.indices, pattern.indptr), pattern.shape, copy=True)


def solve(device, pattern, values, b, method, M=JACOBI, x0=None, **options):
    """With the arrays on `device`, and with no warning. Each reported residual is checked."""
    values, b = np.asarray(values), np.asarray(b)
    arrays = [on(device, np.asarray(each)) for each in (values, b, x0) if each is not None]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kg.ConvergenceWarning)
        batch = kg.solve_batch(
            pattern, *arrays, solver=kg.Krylov(method, M, device=device, **options)
        )
    assert batch.device.startswith(device)
    assert type(batch.x) is type(arrays[1])
    assert np.isfinite(host(batch.x)).all()
    assert np.array_equal(batch.converged, batch.status == "converged")
    for k, x in enumerate(host(batch.x)):
        if b[k].any():
            A = member(pattern, values[k].astype(np.result_type(values, float)))
            noise = 1e-15 * np.max(abs(A) @ abs(x)) / abs(b[k]).max() * len(x) ** 0.5
            assert np.isclose(batch.residual[k], residual(A, x, b[k]), rtol=1e-6, atol=noise)
    return batch


def solve_one(device, A, b, method, M=JACOBI, **options):
    batch = solve(device, A, [A.data], [b], method, M, **options)
    return host(batch.x)[0], batch.status[0], batch.iterations[0]
