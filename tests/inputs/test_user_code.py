"""Matrix-free operators, users' preconditioners, callbacks and the progress bar."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import krylovgpu as kg
from tests.support import assert_close, dominant, on, random_values, residual, solve_quietly

A = dominant(80, "float64", hermitian=True)
B = random_values(80, "float64")


def as_operator(device, matrix, seen=None):
    resident = on(device, matrix)

    def product(x):
        if seen is not None:
            seen.add((type(x), x.dtype))
        return resident @ x

    return LinearOperator(matrix.shape, product, dtype=matrix.dtype)


def test_operator_takes_the_steps_of_its_matrix(method, dtype, device):
    matrix, b, seen = dominant(80, dtype, hermitian=True), random_values(80, dtype), set()
    free = method(as_operator(device, matrix, seen), device=device).solve(b)
    stored = method(matrix, device=device).solve(b)
    assert abs(free.iterations - stored.iterations) <= 2
    assert_close(free.x, stored.x, 1e-3)
    assert seen == {(type(on(device, b)), b.dtype)}


def test_real_operator_with_complex_b_sees_only_real_vectors(device):
    seen, b = set(), random_values(80, "complex128")
    result = kg.CG(as_operator(device, A, seen), device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert {dtype for _, dtype in seen} == {A.dtype}


@pytest.mark.gpu
def test_cupy_operator_chooses_its_gpu():
    from cupyx.scipy.sparse.linalg import aslinearoperator

    result = kg.CG(aslinearoperator(on("cuda", A))).solve(B)
    assert result.device == "cuda:0"
    assert residual(A, result.x, B) <= 1e-8


def test_operator_can_be_updated_and_preconditioned(device):
    solver = kg.CG(as_operator(device, A), preconditioner=kg.IC0().build(A, device))
    solver.update(as_operator(device, 2 * A))
    assert residual(2 * A, solver.solve(B).x, B) <= 1e-8
    with pytest.raises(kg.InputError, match="cannot swap"):
        solver.update(A)
    with pytest.raises(kg.InputError, match=r"IC0\(\).build"):
        kg.CG(as_operator(device, A), preconditioner=kg.IC0(), device=device)


def test_own_preconditioner_may_overwrite_its_argument(method, device):
    diagonal = on(device, A.diagonal())

    def divide_in_place(r):
        r /= diagonal
        return r

    own = method(A, preconditioner=divide_in_place, device=device).solve(B)
    ours = method(A, preconditioner=kg.Jacobi(), device=device).solve(B)
    assert own.iterations == ours.iterations
    assert own.method.endswith("+ divide_in_place")
    assert_close(own.x, ours.x, 1e-9)


def test_flexible_gmres_takes_an_inner_solver(device):
    matrix = kg.gallery.convection(8)
    b, inner = np.ones(512), kg.BiCGStab(matrix, rtol=0.1, device=device)
    outer = kg.GMRES(
        matrix, flexible=True, preconditioner=lambda r: inner.solve(r).x, device=device
    )
    result = outer.solve(b)
    assert result.iterations <= 8
    assert residual(matrix, result.x, b) <= 1e-8


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda r: r[1:], "shape"), (lambda r: None, "shape"), (lambda r: 1j * r, "complex")],
)
def test_wrong_answer_from_a_preconditioner(function, message, device):
    with pytest.raises(kg.InputError, match=message):
        kg.GMRES(A, preconditioner=function, device=device).solve(B)


def test_nan_from_a_preconditioner_is_a_status_and_leaves_no_trace(method, device):
    calls = []

    def fails_once(r):
        calls.append(None)
        return r * np.nan if len(calls) == 4 else r

    solver = method(A, preconditioner=fails_once, device=device)
    result = solve_quietly(solver, B)
    assert result.status == "non_finite"
    assert residual(A, result.x, B) <= 1
    assert np.isfinite(result.history).all()
    assert solver.solve(B).converged


@pytest.mark.parametrize("yes", [True, np.True_])
def test_callback_stops_the_solve_at_its_iterate(method, device, yes):
    seen = []

    def stop_at_three(step):
        seen.append(step.x)
        return yes if step.iteration == 3 else [step]

    result = method(A, device=device).solve(B[:, None], callback=stop_at_three)
    assert (result.status, result.iterations, result.converged) == ("stopped", 3, False)
    assert np.array_equal(result.x, seen[-1])
    assert not np.array_equal(seen[0], seen[1])


def test_errors_in_a_callback_pass_through_and_do_no_harm(device):
    solver, steps = kg.CG(A, device=device), []
    expected = solver.solve(B, callback=steps.append).x
    with pytest.raises(kg.InputError, match="after its callback"):
        _ = steps[0].x
    with pytest.raises(ZeroDivisionError):
        solver.solve(B, callback=lambda step: 1 / 0)
    with pytest.raises(kg.InputError, match="inside its own solve"):
        solver.solve(B, callback=lambda step: solver.solve(B))
    assert np.array_equal(solver.solve(B).x, expected)


def test_progress_draws_on_stderr_and_changes_nothing(device, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    solver = kg.CG(A, device=device)
    result = solver.solve(B, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert f"step {result.iterations}, residual" in err
    assert np.array_equal(result.x, solver.solve(B).x)
