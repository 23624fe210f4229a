"""Singular systems whose null space is known, against the pseudo-inverse."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import (
    assert_close,
    host,
    is_single,
    neumann,
    on,
    random_values,
    residual,
    solve_quietly,
    tridiagonal,
)

A = gallery.neumann((12, 10))
PSEUDO_INVERSE = np.linalg.pinv(A.toarray(), rtol=1e-10)


def test_consistent_and_inconsistent(method, preconditioner, device):
    b = random_values(120, "float64") + 0.5
    solver = method(A, preconditioner=preconditioner, nullspace="constant", device=device)
    good = solver.solve(b - b.mean(), x0=np.full(120, 1e3))
    assert residual(A, good.x, b - b.mean()) <= 1e-8
    share = abs(b.mean()) * np.sqrt(120) / np.linalg.norm(b)
    with pytest.warns(kg.ConvergenceWarning, match=f"inconsistent.*{share:.2e}.*least-squares"):
        bad = solver.solve(b)
    assert (bad.status, bad.converged) == ("inconsistent", False)
    assert f"{share:.2e} of its norm" in bad.notes[-1]
    assert bad.residual == pytest.approx(residual(A, bad.x, b)) == pytest.approx(share)
    assert bad.history.min() >= share * (1 - 1e-12)
    for result in (good, bad):
        assert_close(result.x, PSEUDO_INVERSE @ b, 1e-6)
        assert abs(result.x.sum()) <= 1e-11


@pytest.mark.parametrize("name", ["jacobi", "amg"])
def test_several_vectors_in_every_type_and_in_blocks(method, name, dtype, device):
    phases = np.exp(1j * np.arange(150)) if np.dtype(dtype).kind == "c" else np.ones(150)
    parts = sp.block_diag([A, neumann(30)])
    matrix = (sp.diags_array(phases) @ parts @ sp.diags_array(phases.conj())).astype(dtype)
    first = np.arange(150) < 120
    vectors = phases[:, None] * np.column_stack([first, first**0, 5 * ~first])  # one too many
    options = kg.Jacobi() if name == "jacobi" else kg.AMG(phases, coarse_rows=10)
    solver = method(matrix, preconditioner=options, nullspace=on(device, vectors), device=device)
    X = random_values((150, 4), dtype)
    X -= (vectors @ np.linalg.lstsq(vectors, X)[0]).astype(dtype)
    result = solver.solve(matrix @ X)
    assert result.x.dtype == dtype
    assert_close(result.x, X, 5e-2 if is_single(dtype) else 1e-5)
    assert abs(vectors.conj().T @ result.x).max() <= 1000 * np.finfo(dtype).eps


@pytest.mark.parametrize("share", [0, 0.5e-8, 0.99e-8, 1.01e-8, 1e-3, 1e9])
def test_the_tolerance_decides_what_is_inconsistent(share, method, device):
    b = A @ random_values(120, "float64")
    b += share * np.linalg.norm(b) / np.sqrt(120)
    result = solve_quietly(method(A, nullspace=np.ones(120), device=device), b)
    assert result.status == ("converged" if share < 1e-8 else "inconsistent")
    assert (residual(A, result.x, b) <= 1e-8) == result.converged


@pytest.mark.parametrize("method", [kg.BiCGStab, kg.GMRES])
def test_periodic_convection_as_a_matrix_and_as_an_operator(method, device):
    ring = tridiagonal(60, -1.5, 2.5, -1).tolil()
    ring[0, -1], ring[-1, 0] = -1.5, -1
    b = random_values(60, "float64")
    givens = [on(device, ring.tocsr())] + [aslinearoperator(ring.tocsr())] * (device == "cpu")
    for given in givens:
        result = solve_quietly(method(given, nullspace="constant"), b)
        assert result.status == "inconsistent"
        assert_close(result.x, np.linalg.pinv(ring.toarray(), rtol=1e-10) @ b, 1e-6)


def test_iterates_are_orthogonal_in_the_callers_numbering(device):
    scales = sp.diags_array(np.linspace(1, 2, 120))
    matrix, null, seen = scales @ A @ scales, 1 / scales.diagonal(), []
    solver = kg.CG(matrix, preconditioner=kg.IC0(ordering="rcm"), nullspace=null, device=device)
    solver.solve(matrix @ np.arange(120.0), callback=lambda step: seen.append(host(step.x) @ null))
    assert 0 <= np.abs(seen).max() <= 1e-10


def test_update_is_checked_against_the_null_space(device):
    solver, b = kg.CG(A, nullspace="constant", device=device), A @ np.arange(120.0)
    with pytest.raises(kg.InputError, match="not in the null space of A"):
        solver.update(A + sp.eye_array(120))
    solver.update(2 * A)
    assert_close(solver.solve(b).x, PSEUDO_INVERSE @ b / 2, 1e-6)


@pytest.mark.parametrize(
    ("matrix", "given", "cause"),
    [
        (A, "constants", "must be 'constant' or"),
        (A, np.ones(119), r"nullspace has shape \(119,\)"),
        (A, np.zeros(120), "only zeros"),
        (A, np.full(120, np.nan), r"nullspace\[0\] is nan"),
        (A, np.full(120, 1j), "nullspace is complex"),
        (gallery.poisson((12, 10)), "constant", "not in the null space of A,"),
        (sp.diags_array(np.arange(1.0, 121)) @ A, "constant", "not in the null space of Aᴴ"),
    ],
)
def test_bad_null_spaces(matrix, given, cause, device):
    with pytest.raises(kg.InputError, match=cause):
        kg.GMRES(matrix, nullspace=given, device=device)
