"""`kg.Auto` over many solves and updates."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import assert_close, dominant, on, random_values, residual, tridiagonal

pytestmark = pytest.mark.usefixtures("cpu_speeds")

P, EYE = gallery.poisson((120, 120)), sp.eye_array(14_400)
B = random_values(14_400, "float64")


@pytest.fixture
def set_ups(monkeypatch):
    built, build = [], kg.Krylov.build
    monkeypatch.setattr(kg.Krylov, "build", lambda *a, **k: built.append(1) or build(*a, **k))
    return built


def layered(ratio):
    line, eye = tridiagonal(120), sp.eye_array(120)
    return sp.csr_array(ratio * sp.kron(line, eye) + sp.kron(eye, line))


def test_the_set_up_is_kept_while_it_serves(set_ups, device):
    solver = kg.Auto(on(device, P))
    assert not set_ups
    for k in range(12):
        A, b = sp.csr_array((1 + k / 10) * P), random_values(14_400, "float64", k)
        solver.update(on(device, A))
        assert residual(A, solver.solve(b).x, b) <= 1e-8
    assert len(set_ups) == 1
    assert "CG + AMG" in repr(solver)


@pytest.mark.parametrize("preconditioner", ["auto", "amg"])
def test_a_matrix_of_another_kind_gets_a_new_set_up(preconditioner, device):
    solver = kg.Auto(EYE + 1e-3 * P, preconditioner=preconditioner, device=device)
    solver.solve(B)
    solver.update(EYE + 1e4 * P)
    result = solver.solve(B)
    assert residual(EYE + 1e4 * P, result.x, B) <= 1e-8
    assert result.iterations < 25


def test_a_stale_hierarchy_is_built_anew_in_the_middle_of_a_solve(set_ups, device):
    by_hand = kg.CG(layered(1e3), preconditioner=kg.AMG(), device=device)
    solver = kg.Auto(layered(1e3), device=device)
    for each in (by_hand, solver):
        assert not any("stale" in note for note in each.solve(B).notes)
        each.update(layered(1e-3))
    stale, renewed = by_hand.solve(B), solver.solve(B)
    assert all(any("stale" in note for note in each.notes) for each in (stale, renewed))
    assert renewed.iterations < stale.iterations / 3
    assert (len(set_ups), solver.solve(B).iterations < 25) == (2, True)


def test_steps_that_are_lost_slowly_add_up_to_a_new_set_up(set_ups, device):
    solver = kg.Auto(layered(1), solver="cg", preconditioner="amg", device=device)
    first = solver.solve(B).iterations
    solver.update(layered(10))
    counts = [solver.solve(B).iterations for _ in range(12)]
    assert max(counts) > 1.3 * first
    assert counts[-1] <= 1.2 * first
    assert len(set_ups) == 2


def test_many_solves_pay_for_a_dearer_set_up(set_ups, device):
    A, b = gallery.diffusion((40, 40)), random_values(1600, "float64")
    solver = kg.Auto(A, device=device)
    methods = [solver.solve(b).method for _ in range(40)]
    assert (methods[0], methods[-1]) == ("CG + Jacobi()", "GMRES(restart=30) + LU()")
    assert len(set_ups) <= 3


def test_an_update_may_change_the_pattern_the_symmetry_and_the_null_space(device):
    small = gallery.poisson((12, 12))
    solver, x = kg.Auto(small, device=device), random_values(144, "float64")
    parts = sp.block_diag([gallery.neumann((6, 12))] * 2)
    others = [dominant(144, "float64", hermitian=each) for each in (True, False)]
    for A in [small, gallery.neumann((12, 12)), parts, small, *others, small]:
        solver.update(A)
        assert residual(A, solver.solve(A @ x).x, A @ x) <= 1e-8


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (sp.eye_array(5), "has 5 rows"),
        (np.nan * sp.eye_array(9), "finite"),
        (1j * sp.eye_array(9), "complex"),
        (aslinearoperator(np.eye(9)), "cannot swap"),
        (tridiagonal(9, -1, 4, -2), "Hermitian"),
    ],
)
def test_a_failed_update_changes_nothing(wrong, message, device):
    solver = kg.Auto(tridiagonal(9), solver="cg", device=device)
    before = solver.solve(np.ones(9)).x
    with pytest.raises(kg.InputError, match=message):
        solver.update(wrong)
    assert np.array_equal(solver.solve(np.ones(9)).x, before)


def test_it_keeps_its_own_copy_of_the_matrix(device):
    A = on(device, tridiagonal(9))
    solver = kg.Auto(A)
    A.data[:] = np.nan
    assert residual(tridiagonal(9), solver.solve(np.ones(9)).x, np.ones(9)) <= 1e-8


def test_it_does_what_any_solver_does(dtype, device):
    A, b = dominant(60, dtype, hermitian=False), random_values((60, 3), dtype)
    solver, dense = kg.Auto(A, device=device, warm_start=2), A.toarray()
    assert (solver.shape, solver.dtype) == (A.shape, A.dtype)
    for transpose, matrix in {"N": dense, "T": dense.T, "C": dense.conj().T}.items():
        assert_close(solver.solve(b, transpose=transpose).x, np.linalg.solve(matrix, b), 1e-3)
    assert_close(solver.as_operator() @ b[:, 0], np.linalg.solve(dense, b[:, 0]), 1e-3)
    assert kg.GMRES(A, preconditioner=solver).solve(b[:, 0]).iterations <= 2
    for other in (copy.copy(solver), pickle.loads(pickle.dumps(solver))):
        other.update(2 * A)
        assert_close(2 * other.solve(b).x, solver.solve(b).x, 1e-3)
    with pytest.raises(kg.InputError, match="inside its own solve"):
        solver.solve(b[::-1], callback=lambda _: solver.solve(b))


def test_the_warm_start_outlives_a_new_set_up(device):
    solver = kg.Auto(P, warm_start=3, device=device)
    solver.solve(B)
    solver.update(P + 1e-13 * sp.eye_array(14_400, k=7) + 1e-13 * sp.eye_array(14_400, k=-7))
    result = solver.solve(B)
    assert any("anew" in note for note in result.notes)
    assert result.iterations <= 1


def test_the_choice_holds_what_was_asked_for_and_results_can_be_pickled(device):
    result = kg.solve(P, B, rtol=1e-5, norm="scaled", device=device)
    expected = kg.Krylov("cg", kg.AMG(), rtol=1e-5, norm="scaled", device=device)
    assert pickle.loads(pickle.dumps(result)).choice == result.choice == expected
    fixed = kg.solve(P, B, solver="cg", preconditioner="ic0")
    assert fixed.choice == kg.Krylov("cg", kg.IC0())
    with_function = kg.solve(tridiagonal(9), B[:9], preconditioner=lambda r: r)
    assert with_function.choice.build(tridiagonal(9)).solve(B[:9]).converged
    assert pickle.loads(pickle.dumps(with_function)).choice is None
