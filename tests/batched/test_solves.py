"""The answers of `kg.solve_batch`, and how each member ends."""

import pickle
import signal
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.batched.support import JACOBI, METHODS, family, member, on_full_pattern, solve, solve_one
from tests.hidden_rows import error, penalty_rows, scaled_residual, unit_rows
from tests.support import assert_close, host, is_single, neumann, on, random_values, tridiagonal

each_method = pytest.mark.parametrize("name", METHODS)
each_preconditioner = pytest.mark.parametrize("M", [None, JACOBI], ids=["none", "jacobi"])


@each_method
def test_the_answers_are_those_of_dense_solves(device, name, dtype):
    pattern, values, b = family(45, dtype, hermitian=name == "cg")
    exact = np.array(
        [np.linalg.solve(member(pattern, v).toarray(), f) for v, f in zip(values, b, strict=True)]
    )
    rtol = 1e-4 if is_single(dtype) else 1e-8
    for M in (None, JACOBI):
        batch = solve(device, pattern, values, b, name, M)
        assert batch.x.dtype == dtype
        assert batch.converged.all()
        assert (rtol / 1000 < batch.residual).all()
        assert (batch.residual <= rtol).all()
        assert_close(batch.x, exact, 30 * rtol)


@each_method
@each_preconditioner
def test_each_member_takes_the_steps_of_a_single_solve(device, name, M):
    pattern, values, b = family(45, "float64", hermitian=name == "cg")
    options = {"rtol": 1e-6} | ({"restart": 7} if name == "gmres" else {})
    batch, solver = (
        solve(device, pattern, values, b, name, M, **options),
        kg.Krylov(name, M, **options),
    )
    assert len(set(batch.iterations)) > 1
    for k, x in enumerate(host(batch.x)):
        A = member(pattern, values[k])
        single = solver.build(A, "cpu").solve(b[k])
        assert abs(batch.iterations[k] - single.iterations) <= 1
        assert (batch.status[k], batch.method) == (single.status, single.method)
        assert batch.scaled_residual[k] == pytest.approx(scaled_residual(A, x, b[k]), rel=1e-4)


# On a GPU these keep less and less in shared memory: not the basis, not the values, nothing.
@pytest.mark.parametrize("side", [33, 57, 101])
@each_method
def test_larger_members(device, name, side):
    A = sp.csr_array(kg.gallery.diffusion((side, side)) + sp.eye_array(side**2))
    exact = random_values((3, side**2), "float64")
    values, b = np.outer([1, 2, 3], A.data), (A @ exact.T).T * [[1], [2], [3]]
    batch = solve(device, A, values, b, name)
    assert batch.converged.all()
    assert_close(batch.x, exact, 1e-6)


@each_method
def test_bits_repeat_and_do_not_depend_on_the_other_members(device, name):
    pattern, values, b = family(45, "float64", hermitian=True, count=7)
    few = solve(device, pattern, values, b, name)
    picks = np.random.default_rng(0).integers(7, size=6000)  # more than a GPU holds at once
    solver = kg.Krylov(name, JACOBI, device=device)
    many = kg.solve_batch(pattern, values[picks], b[picks], solver=solver)
    assert np.array_equal(many.x, host(few.x)[picks])
    assert np.array_equal(many.residual, few.residual[picks])


@each_method
def test_the_sizes_of_b_and_of_a_do_not_matter(device, name):
    A, b = tridiagonal(40, middle=2.5), np.cos(np.arange(40))
    of_A, of_b = np.array([[1, 1, 1, 1e170, 1e-170, 1], [1, 1e170, 1e-170, 1, 1, 0]])[:, :, None]
    for M in (None, JACOBI):
        batch = solve(device, A, of_A * A.data, of_b * b, name, M)
        assert batch.converged.all()
        assert np.ptp(batch.iterations[:5]) <= 1
        for x in host(batch.x)[:5] * of_A[:5] / of_b[:5]:
            assert_close(x, np.linalg.solve(A.toarray(), b), 1e-6)
        assert (batch.iterations[5], batch.residual[5], host(batch.x)[5].any()) == (0, 0, False)


@each_method
def test_starting_guesses(device, name):
    A, exact = tridiagonal(40, middle=2.5), np.cos(np.arange(40))
    x0 = np.array([exact, exact + 1e-5, 0 * exact, exact])
    b = np.outer([1, 1, 1, 0], A @ exact)
    batch = solve(device, A, [A.data] * 4, b, name, x0=x0)
    assert batch.converged.all()
    assert batch.iterations[0] == batch.iterations[3] == 0 < batch.iterations[1]
    assert np.array_equal(host(batch.x)[[0, 3]], [exact, 0 * exact])
    assert_close(batch.x[1], exact, 1e-7)
    assert np.array_equal(x0[1], exact + 1e-5)


@each_method
def test_tolerances_and_the_step_limit(device, name):
    A, b = tridiagonal(60, middle=2.1), np.outer([1, 1e-3, 1e-9], np.sin(np.arange(60) ** 2))
    values, restart = [A.data] * 3, {"restart": 5} if name == "gmres" else {}
    batch = solve(device, A, values, b, name, rtol=0, atol=1e-6)
    assert (batch.residual * np.linalg.norm(b, axis=1) <= 1e-6).all()
    assert batch.iterations[0] > batch.iterations[1] > batch.iterations[2] == 0
    for maxiter in (0, 7):
        batch = solve(device, A, values, b, name, maxiter=maxiter, **restart)
        assert list(batch.status) == [kg.Status.MAX_ITERATIONS] * 3
        assert list(batch.iterations) == [maxiter] * 3
        assert (batch.residual < 0.9).all() == (maxiter > 0)


@each_method
@each_preconditioner
def test_bad_members_harm_no_other(device, name, M):
    good, e0 = tridiagonal(10).toarray(), np.eye(10)[0]
    hollow = good - 2 * np.diag(e0)
    pattern, values = on_full_pattern(good, neumann(10), 0 * good, 1e-200 * good, hollow, good)
    b = np.outer([1, 1, 1, 1e200, 1, 1], e0)
    batch, alone = (solve(device, pattern, values[:k], b[:k], name, M) for k in (6, 1))
    assert list(batch.converged[[0, 1, 2, 3, 5]]) == [True, False, False, False, True]
    assert batch.status[3] is kg.Status.NON_FINITE
    assert M is None or batch.status[4] is kg.Status.BREAKDOWN
    assert (batch.residual <= 1).all()
    assert np.array_equal(host(batch.x)[[0, 5]], host(alone.x)[[0, 0]])


def test_one_warning_names_the_number_of_failures_and_the_first(device):
    pattern, values = on_full_pattern(np.eye(2), [[1, 1], [1, 0]], np.eye(2), np.zeros((2, 2)))
    with pytest.warns(kg.ConvergenceWarning) as caught:
        batch = kg.solve_batch(pattern, on(device, values), np.ones((4, 2)))
    (warning,) = caught
    assert warning.filename == __file__
    for part in ("2 of 4 systems", "member 1: breakdown", "A[1, 1] is zero"):
        assert part in str(warning.message)
    assert "2 converged, 2 breakdown" in repr(pickle.loads(pickle.dumps(batch)))


@pytest.mark.parametrize(
    ("name", "A", "b", "options", "status", "most_steps"),
    [
        ("cg", np.diag([1, -1]), [1, 1], {}, "indefinite", 0),
        ("cg", np.diag([3, 2, -1]), [1, 1, 1], {}, "indefinite", 2),
        ("cg", -tridiagonal(8).toarray(), np.ones(8), {}, "converged", 4),
        ("bicgstab", [[0, 2], [-2, 0]], [1, 0], {}, "breakdown", 0),
        ("bicgstab", [[1, 1, 1], [1, 3, 0], [-1, 0, 2]], [1, 0, 0], {}, "converged", 5),
        ("gmres", np.diag([2, 2, 5, 5]), np.ones(4), {}, "converged", 2),
        ("gmres", np.roll(np.eye(8), 1, 0), np.eye(8)[0], {"restart": 4}, "stagnated", 12),
        ("gmres", np.roll(np.eye(8), 1, 0), np.eye(8)[0], {}, "converged", 8),
        *((name, 3 * np.eye(5), np.arange(5), {}, "converged", 1) for name in METHODS),
        *((name, [[4]], [2], {}, "converged", 1) for name in METHODS),
    ],
)
def test_awkward_systems(device, name, A, b, options, status, most_steps):
    batch = solve(device, *on_full_pattern(A), [b], name, None, **options)
    assert batch.status[0] == status
    assert batch.iterations[0] <= most_steps


@each_method
def test_single_precision_stagnates_soon(device, name):
    A, b = tridiagonal(400).astype("float32"), (1 + np.sin(np.arange(400))).astype("float32")
    options = {"restart": 400} if name == "gmres" else {}
    batch = solve(device, A, [A.data], [b], name, None, rtol=1e-6, maxiter=10**6, **options)
    assert batch.status[0] == "stagnated"
    assert batch.iterations[0] < 6000
    assert batch.residual[0] < 0.01


def test_a_recurrence_that_has_drifted_restarts_from_the_true_residual(device):
    # No one run can gain the twelve digits between this start and the tolerance.
    pattern, values, b = family(45, "float32", hermitian=True)
    assert solve(device, pattern, values, b, "cg", x0=1e8 * b).converged.all()


@each_method
@each_preconditioner
def test_penalty_rows_do_not_hide_the_others(device, name, M):
    systems = [penalty_rows(9, penalty) for penalty in (1e8, 1e14, 1e30)]
    pattern, exact = systems[0][0], systems[0][2]
    given = (device, pattern, [A.data for A, _, _ in systems], [b for _, b, _ in systems], name, M)
    for norm in ("guarded", "scaled"):
        batch = solve(*given, norm=norm)
        assert batch.converged.all()
        assert (batch.scaled_residual <= 1e-8).all()
        assert max(error(x, exact) for x in batch.x) < 1e-5
    fooled = solve(*given, norm="unscaled")
    assert fooled.converged.all()
    assert error(fooled.x[2], exact) > 0.1


@pytest.mark.parametrize("name", ["bicgstab", "gmres"])
@pytest.mark.parametrize(
    ("coefficient", "norm", "expected"),
    [
        (1e-12, "guarded", "converged"),
        (2e11, "guarded", "stagnated"),
        (2e11, "scaled", "converged"),
    ],
)
def test_rows_in_different_units(device, name, coefficient, norm, expected):
    A, b, exact = unit_rows(9, coefficient)
    x, status, steps = solve_one(device, A, b, name, norm=norm)
    assert status == expected
    assert steps < 300
    assert error(x, exact) < 1e-5


@pytest.mark.parametrize("count", [1, 3000])
def test_ctrl_c_ends_a_long_solve(device, count):
    A, b = tridiagonal(3000), np.ones((count, 3000))
    values = on(device, np.tile(A.data, (count, 1)))
    # Each cycle gains a little, so this would take a million steps and more.
    endless = {"restart": 30, "rtol": 0, "device": device}
    solve(device, A, [A.data], b[:1], "gmres", None, maxiter=30)
    main = threading.main_thread().ident
    timer = threading.Timer(0.5, signal.pthread_kill, (main, signal.SIGINT))
    handler, began = signal.signal(signal.SIGINT, signal.default_int_handler), time.perf_counter()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            kg.solve_batch(A, values, b, solver=kg.Krylov("gmres", maxiter=10**9, **endless))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.perf_counter() - began < 5
    assert solve(device, A, [A.data], b[:1], "gmres", None, maxiter=30).iterations[0] == 30
