"""What holds for every solver, preconditioner, value type and device."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import (
    assert_close,
    dominant,
    is_single,
    on,
    random_values,
    residual,
    solve_quietly,
    system_for,
)


@pytest.fixture
def case(method, preconditioner, dtype, device):
    A, b = system_for(method, preconditioner, dtype)
    solver = method(on(device, A), preconditioner=preconditioner)
    return solver, A, b, 1e-4 if is_single(dtype) else 1e-8


def test_agrees_with_a_dense_solve_and_reports_truthfully(case, device):
    solver, A, b, rtol = case
    given = on(device, b)
    result = solver.solve(given)
    assert result.converged
    assert result.status == "converged"
    assert result.device.startswith(device)
    assert (type(result.x), result.x.dtype) == (type(given), b.dtype)
    assert result.residual <= rtol
    assert result.residual == pytest.approx(residual(A, result.x, b), rel=1e-4)
    assert_close(result.x, np.linalg.solve(A.toarray(), b), 100 * rtol)
    assert len(result.history) == result.iterations + 1
    assert (result.history[0], result.history[-1]) == (1, result.residual)
    assert result.history[-2] > rtol


def test_repeats_bit_for_bit_after_other_work(case):
    solver, _, b, _ = case
    first = solver.solve(b)
    solve_quietly(solver, b[::-1], maxiter=2)
    second = solver.solve(b)
    assert first.x.tobytes() == second.x.tobytes()
    assert first.history.tobytes() == second.history.tobytes()
    assert not np.shares_memory(first.x, second.x)


def test_each_step_reports_the_residual_of_its_iterate(case):
    solver, A, b, rtol = case
    steps = []
    watched = solver.solve(b, callback=lambda s: steps.append((s.iteration, s.residual, s.x)))
    assert [iteration for iteration, _, _ in steps] == list(range(1, watched.iterations + 1))
    for _, estimate, x in steps:
        assert estimate == pytest.approx(residual(A, x, b), rel=1e-3, abs=rtol / 50)
    assert watched.x.tobytes() == solver.solve(b).x.tobytes()


def test_starts_from_x0(case):
    solver, A, b, rtol = case
    x0 = solver.solve(b, rtol=1e-2).x
    kept = x0.copy()
    result = solver.solve(b, x0)
    assert result.history[0] == pytest.approx(residual(A, x0, b))
    assert residual(A, result.x, b) <= rtol
    assert np.array_equal(x0, kept)


def test_update_equals_a_fresh_set_up(case, method, preconditioner, device):
    solver, A, b, _ = case
    solver.solve(b)
    A2 = (A + sp.diags_array(np.linspace(0, 5, len(b)))).astype(A.dtype)
    if isinstance(preconditioner, kg.AMG):  # it keeps its aggregates, which scaling does not change
        A2 = -4 * A
    solver.update(on(device, A2))
    fresh = method(A2, preconditioner=preconditioner, device=device).solve(b)
    updated = solver.solve(b)
    assert updated.iterations == fresh.iterations
    assert_close(updated.x, fresh.x, 100 * np.finfo(A.dtype).eps)


def test_later_changes_to_the_inputs_do_not_reach_the_solver(method, preconditioner, device):
    A, b = system_for(method, preconditioner, "float64")
    given = on(device, A.copy())
    solver = method(given, preconditioner=preconditioner)
    for array in (given.data, given.indices, given.indptr):
        array[...] = 0
    assert residual(A, solver.solve(b).x, b) <= 1e-8
    solver.update(2 * A)
    assert residual(2 * A, solver.solve(b).x, b) <= 1e-8


def test_large_systems_take_the_threaded_and_many_block_paths(method, device):
    A = (
        kg.gallery.diffusion((41, 37, 29))
        if method in (kg.CG, kg.MINRES)
        else kg.gallery.convection(35)
    )
    b = random_values(A.shape[0], "float64")
    solver = method(A, preconditioner=kg.Jacobi(), device=device)
    result = solver.solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert result.x.tobytes() == solver.solve(b).x.tobytes()


@pytest.mark.gpu
def test_devices_take_the_same_steps(method, preconditioner, dtype):
    if method in (kg.CG, kg.MINRES) and isinstance(preconditioner, kg.ILUT):
        pytest.skip("ILUT is far from Hermitian on this matrix")
    A, b = system_for(method, preconditioner, dtype, n=3002)
    cpu, gpu = (
        method(A, preconditioner=preconditioner, device=d).solve(b) for d in ("cpu", "cuda")
    )
    share = 0.2 if method is kg.BiCGStab else 0.1  # its late steps magnify the order of the sums
    assert abs(cpu.iterations - gpu.iterations) <= max(2, share * cpu.iterations)
    early = min(cpu.iterations, gpu.iterations, 5)
    assert gpu.history[:early] == pytest.approx(cpu.history[:early], rel=1e-2)


def test_a_block_reports_each_column(method, device):
    A = dominant(60, "float64", hermitian=True)
    B = random_values((60, 3), "float64")
    B[:, 1] = 0
    solver = method(A, device=device)
    result = solver.solve(on(device, B))
    assert_close(result.x, np.linalg.solve(A.toarray(), B), 1e-6)
    assert [column.iterations == 0 for column in result.columns] == [False, True, False]
    assert result.iterations == max(column.iterations for column in result.columns)
    assert len(result.history) == result.iterations + 1
    assert_close(result.columns[2].x, solver.solve(B[:, 2]).x, 1e-8)
    with pytest.warns(kg.ConvergenceWarning, match="column 1"):
        assert solver.solve(B[:, 1:], maxiter=1).status == "max_iterations"
