"""Many right-hand sides at once."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import backends, gallery
from krylovgpu.inputs.matrices import StoredMatrix
from tests.backends.test_products import PATTERNS
from tests.support import (
    arrow,
    assert_close,
    host,
    is_single,
    on,
    random_values,
    residual,
    solve_quietly,
    system_for,
    tridiagonal,
)

block_methods = pytest.mark.parametrize("method", [kg.CG, kg.BiCGStab])


def solved_in_blocks(solver):
    return any(setup._blocks for setup in solver._setups.values())


def assert_like_single_solves(solver, A, B, result, tolerance, **limits):
    for column, b in zip(result.columns, B.T, strict=True):
        alone = solve_quietly(solver, b, **limits)
        assert column.status == alone.status
        assert abs(column.iterations - alone.iterations) <= max(1, alone.iterations / 8)
        assert len(column.history) == column.iterations + 1
        assert_close(column.x, alone.x, tolerance)
        if b.any():
            assert column.residual == pytest.approx(residual(A, column.x, b), rel=1e-3, abs=1e-15)


@pytest.mark.parametrize("width", [2, 16])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    "name",
    ["small", "full", "narrow band", "diagonals with gaps", "scattered", "arrow", "power law"],
)
def test_product_of_a_block_of_vectors(name, dtype, width, device):
    A = PATTERNS[name][0]().tocsr().astype(dtype)
    A.data = random_values(A.nnz, dtype)
    backend, (X, W) = backends.get(device), random_values((2, A.shape[0], width), dtype, seed=1)
    with backend.active():
        matrix = backend.matrix(StoredMatrix("A", A).to_csr(backend))
        x, w, y = (backend.vector_block(A.shape[0], width, A.dtype) for _ in range(3))
        x[...], w[...], y[...] = backend.adopt(X), backend.adopt(W), np.nan
        sums = backend.vector_block(2, width, np.promote_types(dtype, float))
        matrix.bind(x.shape[1])(x, y, w, sums)
        assert_close(y, A.astype(sums.dtype) @ X, 200 * np.finfo(dtype).eps)
        Y = host(y).astype(sums.dtype)
        assert_close(sums, np.array([(W.conj() * Y).sum(0), (Y.conj() * Y).sum(0)]), 1e-12)


@block_methods
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_each_column_is_solved_as_if_alone(method, preconditioner, dtype, device):
    A, _ = system_for(method, preconditioner, dtype)
    B = random_values((150, 4), dtype) * np.array([1, 1e-15, 1e15, 1], dtype)
    solver = method(A, preconditioner=preconditioner, device=device)
    for _ in range(2):
        result = solver.solve(on(device, B))
        assert (type(result.x), result.x.shape) == (type(on(device, B)), B.shape)
        assert solved_in_blocks(solver)
        assert_like_single_solves(solver, A, B, result, 1e-2 if is_single(dtype) else 1e-6)
        A = 2 * A
        solver.update(A)


@block_methods
@pytest.mark.parametrize(
    "options",
    [kg.Jacobi(), kg.IC0(ordering="multicolor"), kg.ILU0(ordering="natural"), kg.AMG()],
    ids=repr,
)
def test_large_systems_and_more_columns_than_a_block_holds(method, options, device):
    A = gallery.diffusion((33, 32, 31))
    B = random_values((A.shape[0], 21), "float64")
    solver = method(A, preconditioner=options, device=device)
    result = solver.solve(B, rtol=1e-4)
    assert solved_in_blocks(solver)
    assert max(residual(A, x, b) for x, b in zip(result.x.T, B.T, strict=True)) <= 1e-4
    assert result.x.tobytes() == solver.solve(B, rtol=1e-4).x.tobytes()


@block_methods
def test_long_rows(method, device):
    A, B = arrow(3000), random_values((3000, 4), "float64")
    solver = method(A, preconditioner=kg.ILU0(ordering="natural"), device=device)
    assert_like_single_solves(solver, A, B, solver.solve(B), 1e-6)


@block_methods
def test_each_column_has_its_own_stop(method, device):
    A, waves = tridiagonal(300), np.sin(np.outer(np.arange(1, 301), [20, 90, 200]) * np.pi / 301)
    B = np.column_stack(
        [waves[:, 0], waves.sum(axis=1), np.zeros(300), np.arange(300), np.ones(300)]
    )
    solver = method(A, device=device)
    result = solve_quietly(solver, B, maxiter=40)
    assert [column.iterations for column in result.columns] == [1, 3, 0, 40, 40]
    assert (result.status, result.iterations) == ("max_iterations", 40)
    assert max(residual(A, result.x[:, j], B[:, j]) for j in (0, 1)) <= 1e-8
    if method is kg.CG:  # unfinished, BiCGStab magnifies the order of the sums
        assert_like_single_solves(solver, A, B, result, 1e-6, maxiter=40)
    again = solver.solve(B, x0=result.x, rtol=1e-7)
    assert [column.iterations > 0 for column in again.columns] == [False] * 3 + [True] * 2


def test_a_column_that_fails_spoils_no_other(device):
    A = sp.block_diag([tridiagonal(50), np.diag([1.0, -1.0]), 1e300 * np.eye(1)], "csr")
    B = np.zeros((53, 4))
    B[:50, 0], B[50:52, 1], B[:50, 2], B[50:, 3] = 1, 1, np.arange(50), [1, 1e-3, 1]
    solver = kg.CG(A, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="column 1"):
        result = solver.solve(B)
    assert [column.converged for column in result.columns[:3]] == [True, False, True]
    assert result.status == "indefinite"
    assert np.isfinite(result.x).all()
    assert max(residual(A, result.x[:, j], B[:, j]) for j in (0, 2)) <= 1e-8


@block_methods
def test_columns_that_need_several_runs(method, device):
    A = tridiagonal(200).astype("float32")
    B = random_values((200, 4), "float32") + np.array([0, 0, 3, 5], "float32")
    result = solve_quietly(method(A, device=device), B, rtol=1e-6)
    assert result.status == "stagnated"
    for column, b in zip(result.columns, B.T, strict=True):
        assert column.residual == pytest.approx(residual(A, column.x, b), rel=1e-6)
        assert column.residual < 1e-3


@pytest.mark.gpu
def test_columns_go_one_by_one_where_a_block_does_not_fit():
    import cupy

    A, B = gallery.poisson((300, 300)), random_values((90_000, 16), "float64")
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=6 * B.nbytes)
    with cupy.cuda.using_allocator(pool.malloc):
        solver = kg.BiCGStab(A, preconditioner=kg.Jacobi(), device="cuda")
        assert residual(A, solver.solve(B, rtol=1e-3).x, B) <= 1e-3
    assert not solved_in_blocks(solver)


@pytest.mark.parametrize("kind", ["built", "matrix", "function"])
def test_preconditioners_that_are_handed_in(kind, device):
    A, B = gallery.diffusion((20, 20)), random_values((400, 4), "complex128")
    M = {
        "built": lambda: kg.IC0(ordering="multicolor").build(A, device),
        "matrix": lambda: sp.diags_array(1 / A.diagonal()),
        "function": lambda: lambda r: r / 4,
    }[kind]()
    solver = kg.CG(A, preconditioner=M, device=device)
    assert_like_single_solves(solver, A, B, solver.solve(B), 1e-6)
    assert solved_in_blocks(solver) == (kind != "function")
