"""Systems on which a method must end early, late or in a named failure."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import (
    assert_close,
    dominant,
    neumann,
    on,
    random_values,
    residual,
    solve_quietly,
    tridiagonal,
)


@pytest.mark.parametrize("x0", [None, np.ones(20)])
def test_zero_b_gives_a_fresh_zero(method, device, x0):
    b = np.zeros(20)
    result = method(tridiagonal(20), device=device).solve(b, x0)
    assert (result.converged, result.iterations, result.residual) == (True, 0, 0)
    assert list(result.history) == [0]
    assert np.array_equal(result.x, b)
    assert not np.shares_memory(result.x, b)


def test_exact_x0_takes_no_step(method, device):
    A, x0 = tridiagonal(20), np.arange(20.0)
    result = method(A, device=device).solve(A @ x0, x0)
    assert (result.converged, result.iterations) == (True, 0)
    assert np.array_equal(result.x, x0)
    assert not np.shares_memory(result.x, x0)


@pytest.mark.parametrize("n", [0, 1, 40])
def test_multiple_of_identity(method, preconditioner, device, n):
    if n == 1 and hasattr(preconditioner, "block_size"):
        preconditioner = dataclasses.replace(preconditioner, block_size=None)
    b = random_values(n, "float64")
    solver = method(sp.csr_array(3 * np.eye(n)), preconditioner=preconditioner, device=device)
    result = solver.solve(b)
    assert (result.converged, result.iterations) == (True, min(n, 1))
    assert_close(result.x, b / 3, 1e-14)


def test_exact_preconditioner_takes_one_step_each_time(method, device):
    A = tridiagonal(50, -1, 4, -1 if method in (kg.CG, kg.MINRES) else -2)
    solver = method(A, preconditioner=kg.ILU0(ordering="natural"), device=device)
    for seed in range(2):
        result = solver.solve(random_values(50, "float64", seed))
        assert (result.converged, result.iterations) == (True, 1)


def test_gmres_ends_with_the_minimal_polynomial(device):
    result = kg.GMRES(np.diag([2.0, 2, 5, 5]), restart=10**9, device=device).solve(np.ones(4))
    assert (result.converged, result.iterations) == (True, 2)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float64", s) for s in (1e-170, 1e170, 1e-300, 1e300)]
    + [("float32", 1e-30), ("float32", 1e30)],
)
def test_scale_of_b_does_not_matter(method, device, dtype, scale):
    solver = method(dominant(100, dtype, hermitian=True), preconditioner=kg.Jacobi(), device=device)
    b = random_values(100, dtype)
    plain, scaled = solver.solve(b), solver.solve(b * scale)
    assert abs(scaled.iterations - plain.iterations) <= 2
    assert_close(scaled.x / scale, plain.x, 1e-3 if dtype == "float32" else 1e-7)


def test_solution_beyond_the_range_is_a_failure(method, device):
    solver = method(tridiagonal(10) * 1e-100, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="NaN or infinity"):
        result = solver.solve(np.full(10, 1e300))
    assert result.status == "non_finite"
    assert not result.x.any()


@pytest.mark.parametrize(
    ("method", "preconditioner"),
    [(kg.CG, None), (kg.CG, kg.IC0()), (kg.BiCGStab, None), (kg.GMRES, kg.ILU0())],
)
def test_unreachable_tolerance_stagnates_soon(method, preconditioner, device):
    A, b = tridiagonal(400).astype("f4"), (1 + np.sin(np.arange(400))).astype("f4")
    solver = method(A, preconditioner=preconditioner, rtol=1e-6, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="accuracy that was reachable"):
        result = solver.solve(b)
    assert result.status == "stagnated"
    assert result.iterations < 2000
    assert result.residual == pytest.approx(residual(A, result.x, b))
    assert result.residual < 1e-2


def test_misleading_preconditioner_cannot_fake_convergence(method, device):
    A, b = tridiagonal(40), np.ones(40)
    M = sp.diags_array(np.repeat([1, 1e-12], 20))
    result = solve_quietly(method(A, preconditioner=M, device=device), b)
    assert result.converged == (residual(A, result.x, b) <= 1e-8)


def test_gmres_counts_inner_steps_and_keeps_their_progress(device):
    A, b = tridiagonal(50, -1, 4, -2), np.ones(50)
    solver = kg.GMRES(A, restart=5, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="maxiter"):
        result = solver.solve(b, maxiter=7)
    assert (result.status, result.iterations) == ("max_iterations", 7)
    assert result.residual == pytest.approx(residual(A, result.x, b))
    assert result.residual < 0.9 * result.history[5]


def test_gmres_stagnates_soon_on_a_cyclic_shift(device):
    solver = kg.GMRES(np.roll(np.eye(8), 1, axis=0), restart=4, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="restart"):
        result = solver.solve(np.eye(8)[0])
    assert result.status == "stagnated"
    assert result.iterations <= 16


@pytest.mark.parametrize("name", [None, kg.Jacobi()])
def test_inconsistent_system_fails_no_worse_than_it_began(method, name, dtype, device):
    b = np.eye(10, dtype=dtype)[0]
    for scale in (1, 1.1, 1.7):  # rounding decides how each method fails
        A = (scale * neumann(10)).astype(dtype)
        with pytest.warns(kg.ConvergenceWarning):
            result = method(A, preconditioner=name, device=device).solve(b)
        assert not result.converged
        assert residual(A, result.x, b) <= 1


def test_consistent_singular_system_is_solved(method, device):
    A = neumann(30)
    b = A @ random_values(30, "float64")
    assert residual(A, method(A, device=device).solve(b).x, b) <= 1e-8


def test_x_is_finite_where_an_empty_column_would_hide_it(method, device):
    A = sp.block_diag([tridiagonal(30), sp.csr_array((1, 1))])
    hiding = np.append(np.ones(30), np.inf)
    solver = method(A, preconditioner=lambda r: r + (on(device, hiding) - 1), device=device)
    result = solve_quietly(solver, np.append(np.ones(30), 0))
    assert not result.converged
    assert np.isfinite(result.x).all()


def test_zero_matrix_fails_at_once(method, device):
    result = solve_quietly(method(sp.csr_array((5, 5)), device=device), np.ones(5))
    assert result.status in ("breakdown", "indefinite")
    assert (result.iterations, result.residual) == (0, 1)


def test_bicgstab_breaks_down_at_once_on_a_skew_matrix(device):
    with pytest.warns(kg.ConvergenceWarning, match="another solver"):
        result = kg.BiCGStab([[0, 2], [-2, 0]], device=device).solve([1, 0])
    assert (result.status, result.iterations, list(result.x)) == ("breakdown", 0, [0, 0])


def test_bicgstab_recovers_when_the_residual_turns_orthogonal(device):
    A, b = tridiagonal(12, -1, 3, 0), np.eye(12)[0]
    result = kg.BiCGStab(A, device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert "breakdown" in result.notes[0]


@pytest.mark.parametrize("name", [None, kg.Jacobi()])
@pytest.mark.parametrize("diagonal", [[1, -1], [1, 2, -3, 4, -5, 6]])
def test_cg_names_an_indefinite_matrix(device, diagonal, name):
    n = len(diagonal)
    A = np.diag(diagonal) + (n > 2) * tridiagonal(n, 0.5, 0.0, 0.5)
    with pytest.warns(kg.ConvergenceWarning, match="MINRES"):
        result = kg.CG(A, preconditioner=name, device=device).solve(np.ones(n))
    assert result.status == "indefinite"
    assert result.residual <= 1


@pytest.mark.parametrize("name", [None, kg.Jacobi()])
def test_cg_solves_a_negative_definite_system(device, name):
    A, b = -tridiagonal(30), np.ones(30)
    assert residual(A, kg.CG(A, preconditioner=name, device=device).solve(b).x, b) <= 1e-8


@pytest.mark.parametrize("n", [20, 90])
def test_full_gmres_ends_within_n_steps_and_never_rises(device, n):
    A, b = random_values((n, n), "complex128"), random_values(n, "complex128", seed=1)
    result = kg.GMRES(A, restart=n, device=device).solve(b)
    assert result.iterations <= n
    assert (np.diff(result.history) <= 0).all()


def test_gmres_keeps_its_basis_orthogonal_on_an_ill_conditioned_matrix(device):
    # With Gram-Schmidt done once, the residual stalls many digits short of this.
    A, b = sp.diags_array(np.logspace(0, 10, 100)), np.ones(100)
    result = solve_quietly(kg.GMRES(A, restart=100, device=device), b, maxiter=100, rtol=1e-5)
    assert result.converged


def test_cg_returns_its_last_iterate_though_the_residual_has_risen(device):
    A, b = kg.gallery.diffusion((300, 300)), np.ones(90_000)
    result = solve_quietly(kg.CG(A, device=device), b, maxiter=150)
    before, expected = (sp.linalg.cg(A, b, maxiter=steps)[0] for steps in (149, 150))
    assert (result.status, result.iterations) == ("max_iterations", 150)
    assert result.residual > 1
    assert np.linalg.norm(result.x - expected) < np.linalg.norm(before - expected) / 100


def test_limits(method, device):
    A, b = dominant(100, "float64", hermitian=True), 1e3 * random_values(100, "float64")
    solver = method(A, rtol=0, atol=1.0, device=device)
    loose = solver.solve(b)
    assert 0.01 < np.linalg.norm(b - A @ loose.x) <= 1
    assert solver.solve(b, atol=0, rtol=1e-12).residual <= 1e-12
    assert solver.solve(b).iterations == loose.iterations
    assert solve_quietly(solver, b, maxiter=0).status == "max_iterations"
    assert solver.solve(b, maxiter=loose.iterations).converged


def test_global_random_state_is_neither_used_nor_changed(method, preconditioner, device):
    answers = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        solver = method(tridiagonal(30), preconditioner=preconditioner, device=device)
        answers.append(solver.solve(np.ones(30)).x.tobytes())
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert answers[0] == answers[1]
