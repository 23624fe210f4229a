"""Iterating on the Schur complement of the first colour, against the same factors applied whole."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import (
    assert_close,
    is_single,
    random_values,
    residual,
    solve_quietly,
    tridiagonal,
    twisted,
)

IC0, ILU0 = kg.IC0(ordering="multicolor"), kg.ILU0(ordering="multicolor")
SYSTEMS = {
    "two colours": (kg.CG, IC0, lambda: kg.gallery.diffusion((13, 14, 15))),
    "eight colours": (kg.CG, IC0, lambda: kg.gallery.diffusion((11, 12, 13), full=True)),
    "unstructured": (kg.CG, IC0, lambda: kg.gallery.cloud(2000)),
    "hermitian": (kg.CG, ILU0, lambda: twisted((30, 31))[0]),
    "nonsymmetric": (kg.BiCGStab, ILU0, lambda: kg.gallery.convection(12)),
}


def is_reduced(result):
    return any("of the first colour" in note for note in result.notes)


@pytest.mark.parametrize("name", SYSTEMS)
def test_it_takes_the_steps_of_the_whole_factors(name, dtype, device):
    method, options, make = SYSTEMS[name]
    A = make()
    if A.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        A = kg.gallery.diffusion((30, 31))
    A, b = A.astype(dtype), random_values(A.shape[0], dtype)
    result = method(A, preconditioner=options, device=device).solve(b)
    whole = method(A, preconditioner=options.build(A, device)).solve(b)
    assert (is_reduced(result), is_reduced(whole)) == (True, False)
    assert residual(A, result.x, b) <= (1e-4 if is_single(dtype) else 1e-8)
    assert abs(result.iterations - whole.iterations) <= max(2, whole.iterations // 8)


@pytest.mark.parametrize("name", SYSTEMS)
def test_each_step_reports_the_residual_of_its_whole_iterate(name, device):
    method, options, make = SYSTEMS[name]
    A, seen = make(), []
    b, x0 = random_values((2, A.shape[0]), A.dtype)
    solver = method(A, preconditioner=options, device=device)
    solver.solve(b, x0, callback=lambda s: seen.append((s.residual, residual(A, s.x, b))))
    np.testing.assert_allclose(*zip(*seen, strict=True), rtol=1e-4)


@pytest.mark.parametrize("name", SYSTEMS)
def test_updates_and_blocks_give_what_a_fresh_solver_does(name, device):
    method, options, make = SYSTEMS[name]
    A = make()
    B = random_values((A.shape[0], 5), A.dtype)
    solver = method(A, preconditioner=options, device=device)
    solver.solve(B)
    A = sp.csr_array(3 * A + sp.diags_array(np.linspace(0, 1, A.shape[0])))
    solver.update(A)
    fresh = method(A, preconditioner=options, device=device)
    for column, b in zip(solver.solve(B).columns, B.T, strict=True):
        expected = fresh.solve(b)
        assert abs(column.iterations - expected.iterations) <= 1
        assert_close(column.x, expected.x, 1e-6)


@pytest.mark.parametrize("method", [kg.CG, kg.BiCGStab])
def test_a_right_side_that_the_elimination_solves_outright(method, dtype, device):
    A, x = tridiagonal(41).astype(dtype), (np.arange(41) % 2 == 0).astype(dtype)
    result = method(A, preconditioner=ILU0, device=device).solve(A @ x)
    assert (result.status, result.iterations) == ("converged", 1)
    assert_close(result.x, x, 1e-6)


def test_a_failed_update_leaves_the_complement_as_it_was(device):
    A, b = kg.gallery.diffusion((9, 10)), np.ones(90)
    solver = kg.CG(A, preconditioner=IC0, device=device)
    expected = solver.solve(b).x
    with pytest.raises(kg.ZeroPivotError):
        solver.update(-A)
    assert np.array_equal(solver.solve(b).x, expected)


def test_a_shift_is_reported_after_each_update(device):
    # A square of four connections, whose second colour gets a negative pivot.
    connections = np.array([[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0.0]])
    solver = kg.CG(3 * np.eye(4) - connections, preconditioner=IC0, device=device)
    for diagonal, shifted in [(1.2, True), (3, False)]:
        solver.update(diagonal * np.eye(4) - connections)
        notes = solve_quietly(solver, np.ones(4)).notes
        assert any("shifted" in note for note in notes) == shifted


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        (kg.GMRES, {"preconditioner": ILU0}),
        (kg.MINRES, {"preconditioner": IC0}),
        (kg.BiCGStab, {"preconditioner": kg.ILU0(ordering="multicolor", boost=(1e-9, 1))}),
        (kg.CG, {"preconditioner": kg.IC0(ordering="multicolor"), "nullspace": "constant"}),
    ],
)
def test_where_it_would_do_harm_the_system_stays_whole(method, keywords, device):
    A = kg.gallery.neumann((9, 10)) if "nullspace" in keywords else kg.gallery.diffusion((9, 10))
    b = A @ random_values(90, "float64")
    result = method(A, device=device, **keywords).solve(b)
    assert not is_reduced(result)
    assert residual(A, result.x, b) <= 1e-8
