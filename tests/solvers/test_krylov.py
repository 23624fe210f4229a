"""`Krylov`, a solver as a value, and solvers inside solvers."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from krylovgpu import compat
from tests.support import assert_close, is_single, on, random_values, solve_quietly

A = kg.gallery.diffusion((20, 20))
B = random_values(400, "float64")
X = np.linalg.solve(A.toarray(), B)
VALUES = [
    kg.Krylov(),
    kg.Krylov(kg.CG, kg.AMG(sweeps=2), rtol=np.float64(1e-3), dtype=np.float32),
    kg.Krylov("GMRES", kg.Krylov("bicgstab", "ilu0", maxiter=3), restart=50, norm="scaled"),
    kg.Krylov("minres", nullspace=np.ones((3, 2)), check=False, device="cpu"),
    kg.Krylov("cg", nullspace="constant"),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_it_is_an_immutable_value(value):
    for same in (eval(repr(value), vars(kg)), copy.copy(value), pickle.loads(pickle.dumps(value))):
        assert (same, hash(same), repr(same)) == (value, hash(value), repr(value))
    assert [other for other in VALUES if other == value] == [value]
    with pytest.raises(AttributeError):
        value.rtol = 1


def test_its_options_are_attributes_and_are_its_own():
    vector = np.ones(3)
    value = kg.Krylov("gmres", "jacobi", restart=50, nullspace=vector, atol=0)
    vector[0] = 7
    assert (value.solver, value.preconditioner) == (kg.GMRES, kg.Jacobi())
    assert (value.restart, value.rtol, value.nullspace) == (50, None, (1, 1, 1))
    assert repr(value) == "Krylov('gmres', Jacobi(), restart=50, nullspace=(1.0, 1.0, 1.0))"
    assert not hasattr(kg.Krylov("cg"), "restart")


def test_build_gives_the_solver_that_it_describes(device):
    method = kg.Krylov("gmres", kg.ILU0(), restart=5, rtol=1e-10)
    built = method.build(A, device)
    by_hand = kg.GMRES(A, preconditioner=kg.ILU0(), restart=5, rtol=1e-10, device=device)
    assert (type(built), repr(built)) == (kg.GMRES, repr(by_hand))
    assert built.solve(B).x.tobytes() == by_hand.solve(B).x.tobytes()
    assert kg.solve(A, B, solver=method, device=device).x.tobytes() == built.solve(B).x.tobytes()
    assert 1e-5 < method.build(A, device, rtol=1e-3).solve(B).residual <= 1e-3
    assert 1e-5 < kg.solve(A, B, solver=method, rtol=1e-3).residual <= 1e-3


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["qmr"], {}, "solver must be one of 'cg'"),
        ([kg.IC0], {}, "solver must be a class such as kg.CG"),
        (["cg", kg.IC0], {}, r"write IC0\(\)"),
        (["cg", "sor"], {}, "preconditioner must be one of"),
        (["cg"], {"restart": 5}, "CG has no option 'restart'; it takes rtol"),
        (["gmres"], {"restart": 0}, "restart must be a whole number"),
        (["gmres"], {"rtol": -1}, "rtol must be"),
        (["gmres"], {"dtype": int}, "dtype must be"),
    ],
)
def test_mistakes_are_refused_before_there_is_a_matrix(arguments, keywords, message):
    with pytest.raises(kg.InputError, match=message):
        kg.Krylov(*arguments, **keywords)


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("limits", [{"rtol": 0.1}, {"maxiter": 3}, {"rtol": 0.1, "atol": 9}])
def test_gmres_turns_flexible_and_no_inner_solve_warns(limits, is_built, dtype, device):
    inner = kg.Krylov("cg", kg.Jacobi(), **limits)
    matrix, b = A.astype(dtype), B.astype(dtype)
    built = inner.build(matrix, device)
    result = kg.GMRES(matrix, preconditioner=built if is_built else inner, device=device).solve(b)
    by_hand = kg.GMRES(
        matrix,
        flexible=True,
        preconditioner=lambda r: solve_quietly(built, r, atol=0).x,
        device=device,
    )
    assert result.iterations == by_hand.solve(b).iterations
    assert result.method == "GMRES(restart=30) + (CG + Jacobi())"
    assert any("flexible" in note for note in result.notes)
    assert_close(result.x, X, 1e-2 if is_single(dtype) else 1e-6)


@pytest.mark.parametrize("solver", [kg.CG, kg.MINRES, kg.BiCGStab])
def test_other_methods_refuse_it_and_name_gmres(solver, device):
    for inner in (kg.Krylov("cg"), kg.CG(A, device=device)):
        with pytest.raises(kg.InputError, match=r"needs a fixed preconditioner.*Use GMRES"):
            solver(A, preconditioner=inner, device=device)


def test_three_levels_and_mixed_precision(device):
    innermost = kg.Krylov("cg", kg.AMG(coarse_rows=20), dtype="float32", rtol=0.1)
    outer = kg.Krylov("gmres", kg.Krylov("gmres", innermost, rtol=1e-5), rtol=1e-12)
    result = outer.build(A, device).solve(on(device, np.column_stack([B, 1j * B])))
    assert result.iterations <= 3
    assert_close(result.x, np.column_stack([X, 1j * X]), 1e-10)


@pytest.mark.parametrize("M", [None, kg.IC0(ordering="multicolor")], ids=repr)
def test_an_inner_solve_follows_updates_and_a_failed_one_changes_nothing(M, device):
    solver = kg.GMRES(A, preconditioner=kg.Krylov("cg", M, rtol=1e-12), device=device)
    solver.update(new := A + 3 * np.eye(400))
    with pytest.raises(kg.InputError, match="Hermitian"):
        solver.update(np.tril(new))
    result = solver.solve(B)
    assert result.iterations == 1
    assert_close(result.x, np.linalg.solve(new, B), 1e-9)


def test_a_built_inner_solver_is_left_to_its_owner(device):
    inner = kg.CG(A, rtol=1e-12, device=device)
    outer = kg.GMRES(A, preconditioner=inner)
    outer.update(new := A + 3 * np.eye(400))
    assert outer.device == inner.device
    assert outer.solve(B).iterations > 1
    assert_close(inner.solve(B).x, X, 1e-9)
    inner.update(new)
    assert outer.solve(B).iterations == 1


def test_an_inner_solve_needs_no_entries():
    solver = kg.GMRES(aslinearoperator(A), preconditioner=kg.Krylov("cg", rtol=1e-12))
    solver.update(aslinearoperator(A @ A))
    result = solver.solve(A @ B)
    assert result.iterations == 1
    assert_close(result.x, X, 1e-7)


def test_an_inner_solve_may_use_a_built_preconditioner_and_a_null_space(device):
    N, b = kg.gallery.neumann((20, 20)), B - B.mean()
    inner = kg.Krylov("cg", kg.Jacobi().build(N, device), rtol=0.1, nullspace="constant")
    result = kg.GMRES(N, preconditioner=inner, nullspace="constant").solve(b)
    assert result.device.startswith(device)
    assert_close(result.x, np.linalg.pinv(N.toarray(), rtol=1e-10) @ b, 1e-5)


def test_a_solver_may_be_a_part_of_a_block_diagonal(device):
    parts = [kg.CG(A, rtol=1e-12, device=device), kg.Jacobi().build(2 * np.eye(400), device)]
    whole, b, M = sp.block_diag([A, 2 * sp.eye_array(400)]), np.tile(B, 2), kg.BlockDiagonal(parts)
    assert_close(M @ b, np.concatenate([X, B / 2]), 1e-9)
    assert kg.solve(whole, b, preconditioner=M).iterations == 1
    with pytest.raises(kg.InputError, match="Use GMRES"):
        kg.MINRES(whole, preconditioner=M)


def test_a_plan_is_a_preconditioner(device):
    plan, sweep = kg.TriangularPlan(A, device=device), np.linalg.inv(np.tril(A.toarray()))
    result = kg.BiCGStab(A, preconditioner=plan).solve(np.column_stack([B, B]))
    assert abs(result.iterations - kg.BiCGStab(A, preconditioner=sweep).solve(B).iterations) <= 4
    assert_close(result.x[:, 1], X, 1e-6)


@pytest.mark.parametrize("inner", [kg.Krylov("cg", rtol=0.1), "cg", "krylov"], ids=repr)
def test_unaided_takes_gmres_for_it(inner, device):
    result = kg.solve(A, B, preconditioner=inner, device=device)
    assert result.method.startswith("GMRES")
    assert_close(result.x, X, 1e-6)


def test_compat_takes_it(device):
    for inner in (kg.Krylov("cg", rtol=0.1), kg.CG(A, rtol=0.1, device=device)):
        x, info = compat.gmres(on(device, A), on(device, B), "Mb", M=inner, rtol=1e-9)
        assert info == 0
        assert_close(x, X, 1e-6)


def test_input_is_checked_once_however_many_candidates_are_tried(device, monkeypatch):
    from krylovgpu import backends

    backend, calls = backends.get(device), []
    for name in ("is_canonical", "first_asymmetry"):
        check = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda *a, n=name, f=check: calls.append(n) or f(*a))
    indefinite = kg.gallery.poisson((20, 20))
    indefinite.setdiag(np.resize([4, 2], 400))
    result = kg.solve(indefinite, B, device=device)
    assert sum(note.startswith("candidate") for note in result.notes) > 1
    assert calls == ["is_canonical", "first_asymmetry"]
