"""Another object's `solve` as the preconditioner. A ConvergenceWarning fails any test."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import krylovgpu as kg
from krylovgpu import compat
from tests.support import assert_close, on, random_values, solve_quietly

A = kg.gallery.diffusion((20, 20))
B = random_values(400, "float64")
X = np.linalg.solve(A.toarray(), B)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def inner_device(request):
    return request.param


def test_a_tight_inner_solve_serves_every_method(method, device, inner_device):
    inner = kg.CG(A, rtol=1e-12, device=inner_device)
    result = method(A, preconditioner=inner.solve, device=device).solve(B)
    assert result.iterations == 1
    assert result.device.startswith(device)
    assert result.method.endswith("+ CG.solve")
    assert_close(result.x, X, 1e-9)


@pytest.mark.parametrize("kind", [kg.CG, kg.BiCGStab, kg.GMRES])
@pytest.mark.parametrize("limits", [{"rtol": 0.3}, {"maxiter": 4}, {"rtol": 0.1, "atol": 5}])
def test_gmres_takes_a_loose_inner_solve_as_its_flexible_form_does(kind, limits, device):
    inner = kind(A, device=device, **limits)
    result = kg.GMRES(A, preconditioner=inner.solve).solve(B)
    by_hand = kg.GMRES(
        A, flexible=True, preconditioner=lambda r: solve_quietly(inner, r, atol=0).x, device=device
    )
    assert result.device == inner.device
    assert result.iterations == by_hand.solve(B).iterations
    assert_close(result.x, X, 1e-6)


def test_a_loose_inner_solve_never_gives_a_wrong_converged(method, device):
    inner = kg.BiCGStab(A, rtol=0.5, device=device)
    result = solve_quietly(method(A, preconditioner=inner.solve, maxiter=100), B)
    assert result.converged == (np.linalg.norm(B - A @ result.x) <= 1e-8 * np.linalg.norm(B))
    assert any("only GMRES" in note for note in result.notes)


def test_partial_sets_the_inner_limits(device):
    inner, steps = kg.CG(A, device=device), []
    short = partial(inner.solve, maxiter=5, callback=lambda step: steps.append(step.iteration))
    assert_close(kg.GMRES(A, preconditioner=short).solve(B).x, X, 1e-6)
    assert max(steps) == 5


def test_an_inner_solver_keeps_its_own_type(device):
    types = set()
    inner = kg.CG(A, dtype="float32", rtol=1e-2, device=device)
    watched = partial(inner.solve, callback=lambda step: types.add(step.x.dtype))
    result = kg.GMRES(A, preconditioner=watched, rtol=1e-12).solve((1 + 2j) * B)
    assert types == {np.dtype("float32")}
    assert_close(result.x, (1 + 2j) * X, 1e-9)


def test_the_outer_update_leaves_the_inner_solver_alone(device):
    inner = kg.CG(A, device=device)
    outer = kg.GMRES(A, preconditioner=inner.solve)
    outer.update(2 * A)
    assert_close(outer.solve(np.column_stack([B, -B])).x, np.column_stack([X, -X]) / 2, 1e-6)
    assert_close(inner.solve(B).x, X, 1e-6)


def test_a_plan_gives_gauss_seidel(device, inner_device):
    plan, sweep = kg.TriangularPlan(A, device=inner_device), np.linalg.inv(sp.tril(A).toarray())
    result = kg.GMRES(A, preconditioner=plan.solve, device=device).solve(B)
    assert abs(result.iterations - kg.GMRES(A, preconditioner=sweep).solve(B).iterations) <= 1
    assert_close(result.x, X, 1e-6)


@pytest.mark.parametrize("factored", ["float32", "float64"])
@pytest.mark.parametrize("solved", ["float64", "complex128"])
def test_superlu_serves_any_device_and_wider_types(factored, solved, method, device):
    factors, b = spla.splu(A.astype(factored).tocsc()), random_values(400, solved)
    result = method(on(device, A.astype(solved)), preconditioner=factors.solve).solve(b)
    assert result.device.startswith(device)
    assert result.iterations <= (1 if factored == "float64" else 3)
    assert_close(result.x, np.linalg.solve(A.toarray(), b), 1e-6)


def test_incomplete_superlu_factors(device):
    factors = spla.spilu(A.tocsc(), drop_tol=1e-2)
    result = kg.GMRES(A, preconditioner=factors.solve, device=device).solve(B)
    assert result.iterations < 20
    assert_close(result.x, X, 1e-6)


@pytest.mark.gpu
def test_cupys_superlu_brings_the_solve_to_its_gpu():
    from cupyx.scipy.sparse.linalg import splu

    result = kg.GMRES(A, preconditioner=splu(on("cuda", A).tocsc()).solve).solve(B)
    assert (result.device, result.iterations) == ("cuda:0", 1)
    assert_close(result.x, X, 1e-9)


def test_kg_solve_and_compat_take_an_inner_solve(device):
    inner = kg.CG(A, rtol=1e-2, device=device)
    assert_close(kg.solve(A, B, preconditioner=inner.solve).x, X, 1e-6)
    x, info = compat.gmres(on(device, A), on(device, B), "Mb", M=inner.solve, rtol=1e-9)
    assert info == 0
    assert_close(x, X, 1e-6)


def test_nan_on_its_way_to_an_inner_solve_is_a_status(method, device):
    broken = SimpleNamespace(shape=A.shape, dtype=A.dtype, matvec=lambda x: np.nan * x)
    outer = method(broken, preconditioner=kg.CG(A, device=device).solve)
    assert solve_quietly(outer, B).status == "non_finite"


@pytest.mark.parametrize("kind", [kg.CG, kg.TriangularPlan, spla.splu])
def test_another_size_is_refused_at_the_set_up(kind):
    with pytest.raises(kg.InputError, match="preconditioner has 3 rows, but the system has 400"):
        kg.GMRES(A, preconditioner=kind(sp.eye_array(3, format="csc")).solve)
