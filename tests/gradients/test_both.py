"""What PyTorch and JAX must both get right, against dense solves."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.gradients.cache import MOST_KEPT
from krylovgpu.solvers import Solver
from tests.gradients.support import (
    GENERAL,
    SYMMETRIC,
    B,
    G,
    N,
    assert_derivatives,
    scrambled,
    with_values,
)
from tests.support import assert_close, dominant, neumann, random_values, residual, tridiagonal

GMRES = kg.Krylov("gmres")


def test_each_kind_of_solver(framework, solver_for):
    framework.check(GENERAL, B, G, solver_for(3 * GENERAL))


def test_entries_in_any_order_and_with_duplicates(framework, solver_for):
    framework.check(scrambled(GENERAL), B, G, solver_for(GENERAL))


@pytest.mark.parametrize(
    ("of_A", "of_b"),
    [
        ("complex128", "complex128"),
        ("float64", "complex128"),
        ("complex128", "float64"),
        ("float32", "float64"),
        ("float64", "float32"),
        ("float32", "float32"),
    ],
)
@pytest.mark.parametrize("is_built", [False, True])
def test_types_and_blocks(framework, device, of_A, of_b, is_built):
    A, b = dominant(N, of_A, hermitian=False), random_values((N, 3), of_b)
    g = random_values((N, 3), np.result_type(of_A, of_b), seed=2)
    tolerance = 1e-3 if of_A == of_b == "float32" else 1e-6
    framework.check(A, b, g, GMRES.build(A, device) if is_built else GMRES, tolerance)


def test_a_solver_in_a_wider_type(framework, device):
    solver = kg.GMRES(GENERAL, dtype="complex128", device=device)
    framework.check(GENERAL.astype("float32"), B.astype("float32"), G, solver, 1e-5)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_cg_gives_the_dense_gradient_and_forms_no_transpose(framework, dtype, work):
    A = dominant(N, dtype, hermitian=True)
    A.data *= 1 + 1e-15 * random_values(A.nnz, "float64")  # as assembly leaves it
    framework.check(A, B, random_values(N, dtype), kg.Krylov("cg", kg.Jacobi()))
    assert work == ["set-up"]


@pytest.mark.parametrize("is_built", [False, True])
def test_cg_takes_a_slight_asymmetry_exactly_and_refuses_more(framework, device, is_built):
    solver = kg.CG(SYMMETRIC, device=device) if is_built else kg.Krylov("cg")
    noise = random_values(SYMMETRIC.nnz, "float64")
    framework.check(with_values(SYMMETRIC, SYMMETRIC.data + 1e-4 * noise), B, G, solver)
    with pytest.raises(kg.InputError, match="CG needs a Hermitian"):
        framework.solve(with_values(SYMMETRIC, SYMMETRIC.data + 0.1 * noise), B, solver)


def test_stored_zeros_have_gradients_and_may_fill(framework, solver_for):
    rows, columns = GENERAL.tocoo().coords
    A = with_values(GENERAL, np.where(rows > columns, 0, GENERAL.data))
    solver = solver_for(A)
    for matrix in (A, GENERAL):
        framework.check(matrix, B, G, solver)


def test_a_part_of_the_solvers_pattern(framework, device, work):
    framework.check(sp.csr_array(sp.tril(GENERAL)), B, G, kg.GMRES(GENERAL, device=device))
    assert work.count("update") == 1


def test_the_backward_pass_neither_sets_up_nor_updates(framework, solver_for, work):
    solver = solver_for(GENERAL)
    for scale in (1, 2, 3):
        _, backward = framework.forward(scale * GENERAL, B, solver)
        before = [word for word in work if word != "transpose"]
        backward(G)
        assert [word for word in work if word != "transpose"] == before
    assert before == ["set-up", "update", "update"]


def test_two_forward_passes_before_either_backward_pass(framework, solver_for):
    other = sp.csr_array(GENERAL + sp.diags_array(np.arange(N, dtype=float)))
    solver = solver_for(GENERAL)
    passes = [(A, *framework.forward(A, B, solver)) for A in (GENERAL, other)]
    for A, x, backward in passes:
        assert_derivatives(A, B, G, x, backward(G))


@pytest.mark.parametrize("kind", [kg.GMRES, kg.Auto])
def test_the_backward_pass_leaves_the_users_update_in_place(framework, device, kind):
    solver = kind(GENERAL, device=device)
    x, backward = framework.forward(2 * GENERAL, B, solver)
    assert residual(2 * GENERAL, solver.solve(B).x, B) <= 1e-8
    solver.update(5 * GENERAL)
    assert_derivatives(2 * GENERAL, B, G, x, backward(G))
    assert residual(5 * GENERAL, solver.solve(B).x, B) <= 1e-8


def test_a_solver_lives_until_the_backward_pass_and_no_longer(framework, device):
    solver = kg.GMRES(GENERAL, device=device)
    setup = weakref.ref(solver._setups[solver.dtype])
    x, backward = framework.forward(GENERAL, B, solver)
    del solver
    gc.collect()
    assert_derivatives(GENERAL, B, G, x, backward(G))
    del backward
    for _ in range(5):  # JAX's caches refer to one another
        gc.collect()
    assert setup() is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{"atol": 1e-5}, {"atol": 1e-5, "rtol": 0}, {"warm_start": 3}])
def test_tiny_and_zero_cotangents(framework, device, dtype, options):
    A, b = SYMMETRIC.astype(dtype), B.astype(dtype)
    solver = kg.CG(A, device=device, **options)
    for size in (1, 1e-25, 0):
        framework.check(A, b, size * G, solver, 1e-3)


def test_a_singular_system_has_the_derivative_of_its_pseudoinverse(framework):
    A, method = neumann(N), kg.Krylov("cg", nullspace="constant")
    _, backward = framework.forward(A, B - B.mean(), method)
    assert_close(backward(G)[1], np.linalg.pinv(A.toarray()) @ G, 1e-6)
    with pytest.raises(framework.module.ConvergenceError, match="inconsistent"):
        framework.solve(A, B, method)


def test_a_failure_raises_or_warns(framework):
    A, method = tridiagonal(N), kg.Krylov("cg", maxiter=2)
    with pytest.raises(framework.module.ConvergenceError, match=r"forward.*max_iterations"):
        framework.solve(A, B, method)
    with pytest.warns(kg.ConvergenceWarning, match="forward"):
        assert residual(A, framework.solve(A, B, method, on_failure="warn"), B) > 1e-3

    eigenvector = np.sin(np.pi * np.arange(1, N + 1) / (N + 1))  # which takes one step
    _, backward = framework.forward(A, eigenvector, method)
    with pytest.raises(framework.failure, match=r"derivative.*max_iterations"):
        backward(G)
    _, backward = framework.forward(A, eigenvector, method, on_failure="warn")
    with pytest.warns(kg.ConvergenceWarning, match="derivative"):
        backward(G)


def test_a_stale_hierarchy_is_replaced(framework, work):
    smooth, rough = kg.gallery.poisson((60, 60)), tridiagonal(60)
    rough = sp.csr_array(sp.kronsum(rough, 1e-4 * rough))
    b, method = random_values(3600, "float64"), kg.Krylov("cg", kg.AMG())
    for A in [smooth] + [rough] * 4:
        assert residual(A, framework.solve(A, b, method), b) <= 1e-8
    assert work.count("set-up") in (2, 3)

    # With too few steps allowed for the old hierarchy, a new one is tried before any error.
    method = kg.Krylov("cg", kg.AMG(), maxiter=40)
    for A in (smooth, rough):
        assert residual(A, framework.solve(A, b, method), b) <= 1e-8


def test_only_the_last_few_set_ups_are_kept(framework):
    def solvers():
        gc.collect()
        return sum(issubclass(type(each), Solver) for each in gc.get_objects())

    before = solvers()
    for offset in range(1, MOST_KEPT + 3):
        A = sp.csr_array(2 * sp.eye_array(N) + sp.coo_array(([1.0], ([0], [offset])), (N, N)))
        framework.check(A, B, G, GMRES)
    assert solvers() - before == MOST_KEPT
    framework.module.clear_cache()
    assert solvers() == before


@pytest.mark.parametrize("is_built", [False, True])
def test_a_training_loop_holds_flat_memory(framework, device, is_built):
    A, b, method = tridiagonal(20_000, -1, 40, -1), np.ones(20_000), kg.Krylov("cg", kg.Jacobi())
    solve = framework.function(A, method.build(A, device) if is_built else method)

    def held_after(steps):
        for step in range(steps):
            framework.vjp(solve, (1 + step) * A.data, b)[1](b)
        gc.collect()
        pool = backends.get(device).xp.get_default_memory_pool() if device == "cuda" else None
        return tracemalloc.get_traced_memory()[0] + (pool.used_bytes() if pool else 0)

    held_after(2)
    tracemalloc.start()
    try:
        before = held_after(3)
        assert held_after(15) - before < b.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_nothing_is_dense(framework, layout):
    n = 300_000
    A, b = tridiagonal(n, -1, 4, -1).asformat(layout), random_values(n, "float64")
    x, backward = framework.forward(A, b, kg.Krylov("cg"))
    of_values, y = backward(2 * b)
    rows, columns = A.tocoo().coords
    assert residual(A, y, 2 * b) <= 1e-8
    assert_close(of_values, -y[rows] * x[columns], 1e-12)


def test_no_columns(framework):
    x, backward = framework.forward(GENERAL, np.zeros((N, 0)))
    assert x.shape == (N, 0)
    assert not backward(x)[0].any()


def test_bad_input(framework, device):
    def refused(cause, A=GENERAL, b=B, solver=None, **keywords):
        with pytest.raises(kg.InputError, match=cause):
            framework.solve(A, b, solver, **keywords)

    refused("A must be a square", A=GENERAL[:5])
    refused(r"b has shape \(5,\)", b=B[:5])
    refused(r"b has shape.*vmap", b=np.ones((N, 2, 2)))
    refused(r"b\[0\] is nan", b=B * np.nan)
    refused(r"A\[0, 0\] is inf", A=abs(GENERAL) * np.inf)
    refused("solver must be a kg.Krylov", solver="cg")
    refused("solver must be a kg.Krylov", solver=kg.AMG())
    refused("on_failure must be one of", on_failure="ignore")
    refused("built for 5", solver=kg.CG(tridiagonal(5), device=device))
    refused("outside the pattern", solver=kg.GMRES(tridiagonal(N), device=device))
    refused("LinearOperator", solver=kg.GMRES(aslinearoperator(GENERAL)))
    refused("complex", A=1j * GENERAL, solver=kg.GMRES(GENERAL, device=device))
    broken = GENERAL.copy()
    broken.indices[3] = -1
    refused("column index -1", A=broken)
    for A in (GENERAL, framework.array(GENERAL.toarray())):
        with pytest.raises(kg.InputError, match=r"must be (a sparse|a BCOO|CSR)"):
            framework.module.solve(A, framework.array(B))
    with pytest.raises(kg.InputError, match="b must be a dense"):
        framework.module.solve(framework.matrix(GENERAL), framework.matrix(GENERAL))


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_solver_on_either_device(framework, where):
    framework.check(GENERAL, B, G, kg.GMRES(2 * GENERAL, device=where))
