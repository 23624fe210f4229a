"""Small systems, and checks that use SciPy alone."""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse as sp

import krylovgpu as kg

ROOT = Path(__file__).parents[1]
METHODS = {
    "CG": kg.CG,
    "BiCGStab": kg.BiCGStab,
    "GMRES": kg.GMRES,
    "MINRES": kg.MINRES,
    "FGMRES": partial(kg.GMRES, flexible=True),
}
PRECONDITIONERS = {
    "none": None,
    "jacobi": kg.Jacobi(),
    "ilu0": kg.ILU0(ordering="natural"),
    "ic0": kg.IC0(ordering="natural"),
    "ilu0-multicolor-single": kg.ILU0(ordering="multicolor", precision="single"),
    "ilu0-matching": kg.ILU0(ordering="natural", matching=True),
    "ilut": kg.ILUT(),
    "lu": kg.LU(),
    "block_ilu0-rcm": kg.BlockILU0(2, ordering="rcm"),
    "block_ic0-multicolor": kg.BlockIC0(2, ordering="multicolor"),
    "block_jacobi": kg.BlockJacobi(4),
    "tridiagonal": kg.Tridiagonal(stride=3),
    "amg": kg.AMG(coarse_rows=6),
}


def tridiagonal(n, below=-1.0, middle=2.0, above=-1.0):
    values = [below, middle, above]
    return sp.diags_array(values, offsets=[-1, 0, 1], shape=(n, n), dtype=float).tocsr()


def neumann(n):
    A = tridiagonal(n)
    A[0, 0] = A[-1, -1] = 1
    return A


def arrow(n):
    spoke = sp.coo_array((np.ones(n), (np.full(n, n // 2), np.arange(n))), (n, n))
    return sp.csr_array(tridiagonal(n, -1, 3, -1) + (spoke + spoke.T) / n)


def twisted(shape):
    """Hermitian diffusion with a random phase at each point, and its near-null vector."""
    A = kg.gallery.diffusion(shape)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(A.shape[0]))
    return sp.csr_array(sp.diags_array(phases) @ A @ sp.diags_array(phases.conj())), phases


def random_values(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def dominant(n, dtype, hermitian, seed=0, per_row=3):
    """A random pattern under a diagonal that just dominates; positive definite if Hermitian."""
    rng = np.random.default_rng(seed)
    positions = rng.integers(n, size=(2, per_row * n))
    A = sp.coo_array((random_values(per_row * n, dtype, seed), tuple(positions)), (n, n)).tocsr()
    A = A - sp.diags_array(A.diagonal())
    if hermitian:
        A = A + A.conj().T
    diagonal = abs(A).sum(axis=1) + rng.uniform(0.1, 1, n)
    return (A + sp.diags_array(diagonal)).tocsr().astype(dtype)


def system_for(method, preconditioner, dtype, n=150):
    hermitian = method in (kg.CG, kg.MINRES) or isinstance(preconditioner, kg.IC0)
    return dominant(n, dtype, hermitian), random_values(n, dtype, seed=1)


def is_single(dtype):
    return np.finfo(dtype).bits == 32


def host(array):
    return array.get() if hasattr(array, "get") else array


def on(device, operand):
    """A NumPy array or a SciPy matrix, in the library of `device`."""
    if device == "cpu":
        return operand
    import cupy
    import cupyx.scipy.sparse

    if sp.issparse(operand):
        return cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(operand))
    return cupy.asarray(operand)


def residual(A, x, b):
    """‖b − A x‖ / ‖b‖ in double precision, with no overflow in the norms."""
    x, b = (np.asarray(host(v)).astype(np.result_type(v.dtype, np.float64)) for v in (x, b))
    return scipy.linalg.norm(b - A @ x) / scipy.linalg.norm(b)


def assert_close(actual, expected, tolerance):
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def solve_quietly(solver, /, *arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kg.ConvergenceWarning)
        return solver.solve(*arguments, **keywords)


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=ROOT,
        env={**os.environ, "PYTHONUTF8": "1", **environment},
        timeout=200,
    )
