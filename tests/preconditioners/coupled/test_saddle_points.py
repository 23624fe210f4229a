"""MINRES on indefinite systems, and the block diagonal preconditioner that they need."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import (
    PRECONDITIONERS,
    assert_close,
    dominant,
    is_single,
    on,
    random_values,
    residual,
    solve_quietly,
    tridiagonal,
)


def indefinite(n, dtype):
    signs = sp.diags_array(np.where(np.arange(n) % 3, 1.0, -1.0))
    A = dominant(n, dtype, hermitian=True)
    return (A + (signs - sp.eye_array(n)) @ sp.diags_array(A.diagonal())).astype(dtype)


@pytest.mark.parametrize("sign", [1, -1])
def test_minres_minimises_the_residual_in_the_norm_of_m(sign, dtype, device):
    A, b = indefinite(60, dtype), random_values(60, dtype)
    weights, iterates = 1 / abs(A.diagonal()), []
    M = kg.Jacobi().build(sp.diags_array(sign / weights).astype(dtype), device)
    result = kg.MINRES(A, preconditioner=M).solve(b, callback=lambda step: iterates.append(step.x))
    assert result.converged
    basis, roots = (weights * b.astype(complex))[:, None], np.sqrt(weights)
    for x in iterates[:6]:
        best = basis @ np.linalg.lstsq(roots[:, None] * (A @ basis), roots * b)[0]
        assert_close(x, best, 1e-4 if is_single(dtype) else 1e-10)
        basis = np.linalg.qr(np.column_stack([basis, weights * (A @ basis[:, -1])]))[0]


def test_minres_names_an_indefinite_preconditioner(device):
    solver = kg.MINRES(indefinite(60, "float64"), preconditioner=kg.Jacobi(), device=device)
    with pytest.warns(kg.ConvergenceWarning, match="MINRES only the preconditioner"):
        assert solver.solve(np.ones(60)).status == "indefinite"
    with pytest.raises(kg.InputError, match="MINRES needs a Hermitian"):
        kg.MINRES(tridiagonal(9, -1, 4, -2), device=device)


@pytest.mark.parametrize("shape", [(10,), (2000,), (60, 60)])
def test_minres_gives_up_soon_on_an_inconsistent_system(shape, device):
    A = gallery.neumann(shape)
    b = random_values(A.shape[0], "float64") + 0.1
    result = solve_quietly(kg.MINRES(A, device=device), b)
    assert result.status in ("stagnated", "breakdown")
    assert result.iterations <= 7 * A.shape[0] + 100
    assert residual(A, result.x, b) <= 1.01 * abs(b.mean()) * np.sqrt(len(b)) / np.linalg.norm(b)


def test_the_exact_schur_complement_takes_three_steps(device):
    K, B = tridiagonal(200, -1, 3, -1), sp.csr_array(random_values((40, 200), "float64"))
    schur = B @ np.linalg.solve(K.toarray(), B.T.toarray())
    parts = [kg.Tridiagonal().build(K, device), kg.BlockJacobi(40).build(schur, device)]
    A, b = sp.block_array([[K, B.T], [B, None]]), random_values(240, "float64", seed=1)
    result = kg.MINRES(A, preconditioner=kg.BlockDiagonal(parts)).solve(b)
    assert result.iterations == 3
    assert residual(A, result.x, b) <= 1e-8
    assert result.method == "MINRES + BlockDiagonal([Tridiagonal(), BlockJacobi(block_size=40)])"


@pytest.mark.parametrize("name", [name for name in PRECONDITIONERS if name != "none"])
def test_block_diagonal_applies_its_parts_and_follows_their_updates(name, device):
    first, second = gallery.diffusion((6, 7)), dominant(31, "complex64", hermitian=True)
    one, other = PRECONDITIONERS[name].build(first, device), kg.ILU0().build(second, device)
    M = kg.BlockDiagonal(other, kg.BlockDiagonal([one, one]))
    assert (M.shape, M.dtype) == ((115, 115), np.complex128)
    A, R = sp.block_diag([second, first, first]), random_values((115, 4), "complex128")
    solver, pieces = kg.BiCGStab(A, preconditioner=M), np.split(R, [31, 73])
    for matrix in (first, first + sp.eye_array(42) / 10):
        one.update(matrix)
        for apply in ("matvec", "rmatvec"):
            expected = [
                getattr(p, apply)(r) for p, r in zip([other, one, one], pieces, strict=True)
            ]
            assert_close(getattr(M, apply)(on(device, R)), np.vstack(expected), 1e-6)
        assert residual(A, solver.solve(R).x, R) <= 1e-8
        assert residual(A, solver.solve(R[:, 0]).x, R[:, 0]) <= 1e-8


def test_block_diagonal_refuses_what_it_cannot_use(device):
    part = kg.Jacobi().build(tridiagonal(5), device)
    with pytest.raises(kg.InputError, match="at least one"):
        kg.BlockDiagonal([])
    with pytest.raises(kg.InputError, match=r"part 1 .* kg.IC0\(\).build"):
        kg.BlockDiagonal([part, kg.IC0()])
    with pytest.raises(kg.InputError, match="has 10 rows, but the system has 11"):
        kg.MINRES(tridiagonal(11), preconditioner=kg.BlockDiagonal([part, part]))
    with pytest.raises(kg.InputError, match="update each of its parts"):
        kg.BlockDiagonal([part]).update(tridiagonal(5))
    if device != "cpu":
        with pytest.raises(kg.InputError, match="the same device"):
            kg.BlockDiagonal([part, kg.Jacobi().build(tridiagonal(5), "cpu")])
