"""`krylovgpu.compat`, side by side with SciPy. A ConvergenceWarning fails any test."""

import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import krylovgpu as kg
from krylovgpu import compat
from tests.support import (
    assert_close,
    dominant,
    host,
    on,
    random_values,
    residual,
    tridiagonal,
)

N = 60
A = dominant(N, "float64", hermitian=True)
GENERAL = dominant(N, "float64", hermitian=False)
INDEFINITE = sp.csr_array(sp.diags_array(np.where(np.arange(N) % 5, 9.0, -20.0)) + A / 4)
JACOBI = sp.diags_array(1 / A.diagonal()).tocsr()
B = random_values(N, "float64", seed=1)


@pytest.fixture(params=["bicgstab", "cg", "gmres", "minres"])
def name(request):
    return request.param


def run_both(name, device, matrix, b, **keywords):
    """Our (x, info, what the callback got), and SciPy's."""
    outcomes = []
    for module, home in [(compat, device), (spla, "cpu")]:
        seen = []
        moved = {key: on(home, v) if hasattr(v, "shape") else v for key, v in keywords.items()}
        x, info = getattr(module, name)(
            on(home, matrix),
            on(home, b),
            callback=lambda value, seen=seen: seen.append(np.array(host(value))) or True,
            **moved,
        )
        assert type(x) is type(on(home, b))
        outcomes.append((host(x), info, np.array(seen)))
    return outcomes


def assert_same_run(ours, theirs, tolerance=1e-8):
    assert ours[1] == theirs[1]
    assert type(ours[1]) is int
    assert_close(ours[0], theirs[0], tolerance)
    assert_close(ours[2], theirs[2], tolerance)


@pytest.mark.parametrize("name", compat.__all__)
def test_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(module, name)) for module in (compat, spla))
    describe = lambda s: [(p.name, p.kind, p.default) for p in s.parameters.values()]  # noqa: E731
    from_cupy = [("tol", inspect.Parameter.KEYWORD_ONLY, None)] * (name != "spsolve_triangular")
    assert describe(ours) == describe(theirs) + from_cupy


@pytest.mark.parametrize("name", ["cg", "bicgstab", "minres"])
@pytest.mark.parametrize(
    "extra", [{}, {"x0": np.ones(N)}, {"M": JACOBI}, {"M": JACOBI, "x0": "Mb"}], ids=",".join
)
def test_the_iterates_are_scipys(name, extra, device):
    ours, theirs = run_both(name, device, A, B, rtol=1e-12, maxiter=4, **extra)
    assert ours[1] == len(ours[2]) == 4
    assert_same_run(ours, theirs)


@pytest.mark.parametrize(
    ("kind", "maxiter", "calls"),
    [("x", 2, 2), ("pr_norm", 2, 6), ("legacy", 7, 7), ("x", None, None), ("pr_norm", None, None)],
)
def test_gmres_counts_and_calls_back_as_scipy(kind, maxiter, calls, device):
    settings = {"restart": 3, "maxiter": maxiter, "callback_type": kind}
    ours, theirs = run_both("gmres", device, GENERAL, B, **settings)
    assert_same_run(ours, theirs)
    assert calls is None or len(ours[2]) == calls


def test_gmres_defaults():
    T, seen = tridiagonal(N), []
    for settings in ({"maxiter": 2}, {"maxiter": 2, "callback_type": "legacy"}, {"restart": 99}):
        (x, info), (expected, their_info) = (m.gmres(T, B, **settings) for m in (compat, spla))
        assert info == their_info
        assert_close(x, expected, 1e-8)
    with pytest.warns(DeprecationWarning, match="without specifying `callback_type`") as caught:
        assert compat.gmres(T, B, maxiter=2, callback=seen.append)[1] == len(seen) == 2
    assert caught[0].filename == __file__
    advised = re.findall(r"callback_type='(\w+)'", str(caught[0].message))
    for kind, steps in zip(advised, [2, 40], strict=True):
        seen = []
        compat.gmres(T, B, maxiter=2, callback=seen.append, callback_type=kind)
        assert len(seen) == steps


def test_gmres_calls_back_with_numpy_floats(device):
    seen = []
    compat.gmres(on(device, A), on(device, B), callback=seen.append, callback_type="pr_norm")
    assert {type(value) for value in seen} == {np.float64}


@pytest.mark.parametrize("name", ["bicgstab", "cg", "gmres"])
@pytest.mark.parametrize("limit", ["rtol", "atol"])
@pytest.mark.parametrize("size", [1e-100, 1, 1e100])
def test_an_infinite_tolerance_accepts_the_guess(name, limit, size, device):
    guess = size * np.arange(N)
    x, info = getattr(compat, name)(on(device, A), on(device, size * B), guess, **{limit: np.inf})
    assert info == 0
    assert np.array_equal(host(x), guess)


def test_a_guess_of_zeros_costs_no_product(name, device):
    matrix, products = on(device, A), []
    operator = SimpleNamespace(
        shape=A.shape, dtype=A.dtype, matvec=lambda x: products.append(1) or matrix @ x
    )
    inverse = on(device, np.linalg.inv(A.toarray()))
    x, info = getattr(compat, name)(operator, on(device, B), on(device, np.zeros(N)), M=inverse)
    assert info == 0
    assert residual(A, x, B) <= 1e-12
    assert len(products) == (3 if name == "bicgstab" else 2)


def test_tol_is_cupys_name_for_rtol(name, device):
    solve, system = getattr(compat, name), (on(device, A), on(device, B))
    x, info = solve(*system, tol=1e-11, **({} if name == "minres" else {"atol": None}))
    assert info == 0
    assert residual(A, x, B) <= 1e-11
    assert np.array_equal(host(x), host(solve(*system, rtol=1e-11)[0]))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_cupy_arrays_may_come_with_no_atol(name):
    x, info = getattr(compat, name)(on("cuda", A), on("cuda", B), atol=None)
    assert info == 0
    assert residual(A, x, B) <= 1e-5


@pytest.mark.parametrize("name", ["bicgstab", "cg", "gmres"])
def test_success_keeps_scipys_meaning_where_penalties_hide_the_other_rows(name, device):
    boundary, values = np.zeros((2, 30, 30))
    boundary[[0, -1]], values[0], values[-1] = 1e12, 300, 350
    matrix = sp.csr_array(kg.gallery.neumann((30, 30)) + sp.diags_array(boundary.ravel()))
    b, exact = (boundary * values).ravel(), np.linspace(300, 350, 30).repeat(30)
    x, info = getattr(compat, name)(on(device, matrix), on(device, b))
    expected, their_info = getattr(spla, name)(matrix, b)
    assert info == their_info == 0
    assert_close(x, expected, 1e-6)
    assert np.linalg.norm(host(x) - exact) > 0.9 * np.linalg.norm(exact)


@pytest.mark.parametrize("name", ["cg", "gmres"])
@pytest.mark.parametrize("limits", [{}, {"rtol": 1e-9}, {"rtol": 0, "atol": np.array(1e-2)}])
def test_tolerances_end_the_solve_at_scipys_step(name, limits):
    (x, info), (expected, _) = (getattr(m, name)(A, B, **limits) for m in (compat, spla))
    assert info == 0
    assert_close(x, expected, 1e-11)


class Duck:
    shape = A.shape

    def matvec(self, x):
        return A @ x


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_whatever_scipy_takes_is_solved(name):
    integers = tridiagonal(N, -1, 4, -1).astype(int)
    single = A.astype(np.float32)
    for matrix, b, M in [
        (np.asmatrix(A.toarray()), np.asmatrix(B).T, np.asmatrix(JACOBI.toarray())),
        (sp.lil_matrix(A), B.tolist(), sp.dia_matrix(JACOBI)),
        (sp.dok_array(A), B[:, None], spla.aslinearoperator(JACOBI)),
        (Duck(), B, SimpleNamespace(shape=A.shape, matvec=JACOBI.dot)),
        (spla.LinearOperator(A.shape, lambda x: 2 * x), B, None),
        (spla.aslinearoperator(single), B.astype(np.float32), JACOBI.astype(np.float32)),
        (A, B, kg.IC0().build(A)),
        (integers, np.arange(N), None),
        (integers, B.astype(np.float32), None),
        (single, B, None),
        (single, B.astype(np.float16), None),
        (A.astype(np.longdouble), B.astype(object), None),
        (np.array([4.0]), [2], None),
        (A, np.zeros(N), None),
    ]:
        x, info = getattr(compat, name)(matrix, b, M=M)
        expected, their_info = getattr(spla, name)(matrix, b, M=M)
        assert (type(x), x.shape, info) == (np.ndarray, expected.shape, their_info)
        assert x.dtype == spla.cg(matrix, b, maxiter=0)[0].dtype  # its minres drifts into float64
        assert_close(x, expected, 1e-3)


@pytest.mark.parametrize("stored", [True, False])
def test_complex_systems(name, stored):
    matrix = dominant(N, "complex128", hermitian=True)
    given = matrix if stored else SimpleNamespace(shape=A.shape, matvec=matrix.dot)
    x, info = getattr(compat, name)(given, B)
    assert info == 0
    assert residual(matrix, x, B) <= 1e-5


def test_our_own_preconditioners(name, device):
    for M in (kg.IC0(), kg.AMG(coarse_rows=6), kg.Jacobi().build(A, device)):
        x, info = getattr(compat, name)(on(device, A), on(device, B), "Mb", M=M)
        assert info == 0
        assert residual(A, x, B) <= 1e-5


def test_operators_get_arrays_like_b(name, device):
    matrix, b = on(device, A), on(device, B)

    def multiply(x):
        assert type(x) is type(b)
        return matrix @ x

    x, info = getattr(compat, name)(SimpleNamespace(shape=A.shape, matvec=multiply), b)
    assert info == 0
    assert residual(A, x, B) <= 1e-5


def test_psolve_is_the_default_preconditioner(name):
    operator = Duck()
    operator.psolve = spla.factorized(A.tocsc())
    x, _ = getattr(compat, name)(operator, B, rtol=0.5, maxiter=1)
    assert residual(A, x, B) <= 1e-12


@pytest.mark.parametrize(
    ("matrix", "M"),
    [
        (A + 1e-3 * GENERAL, None),
        (INDEFINITE, None),
        (-A, None),
        (INDEFINITE, sp.diags_array(1 / INDEFINITE.diagonal()).tocsr()),
        ((1 + 2j) * A, None),
        (A + 0.01j * sp.eye_array(N), None),
    ],
    ids=["nonsymmetric", "indefinite", "negative", "indefinite M", "rotated", "damped"],
)
def test_cg_gets_through_where_scipys_does(matrix, M, device):
    ours, theirs = run_both("cg", device, matrix, B, M=M, maxiter=40)
    assert theirs[1] == 0
    assert_same_run(ours, theirs, 1e-6)


def test_gmres_takes_an_inexact_inner_solve():
    M = spla.LinearOperator(A.shape, lambda r: spla.bicgstab(GENERAL, r, rtol=0.3)[0], dtype=float)
    x, info = compat.gmres(GENERAL, B, M=M, rtol=1e-10, maxiter=1)
    assert info == 0
    assert residual(GENERAL, x, B) <= 1e-10


@pytest.mark.parametrize("kind", ["x", "pr_norm"])
def test_gmres_converges_where_only_left_preconditioning_does(kind, device):
    # M A is near the identity. A M is its image under a scaling that defeats short cycles.
    matrix = sp.csr_array(sp.diags_array(10.0 ** np.arange(8)) @ tridiagonal(8, -1, 3, -1))
    M, b = sp.diags_array(1 / matrix.diagonal()).tocsr(), np.ones(8)
    assert kg.GMRES(matrix, preconditioner=M, restart=2)._solve(b).status == "stagnated"
    ours, theirs = run_both("gmres", device, matrix, b, M=M, restart=2, callback_type=kind)
    assert ours[1] == theirs[1] == 0
    assert residual(matrix, ours[0], b) <= 1e-5
    assert np.array_equal(ours[2][-1], ours[0]) if kind == "x" else ours[2][-1] <= 1e-5


def test_minres_shift(device):
    matrix = sp.csr_array(A - sp.diags_array(A.diagonal()))  # no diagonal is stored
    assert_same_run(*run_both("minres", device, matrix, B, shift=0.7, maxiter=5))
    moved = on(device, matrix)
    operator = SimpleNamespace(shape=A.shape, matvec=moved.dot)
    x, info = compat.minres(operator, on(device, B), shift=0.7, check=True)
    assert info == 0
    assert residual(matrix - 0.7 * sp.eye_array(N), x, B) <= 1e-5


@pytest.mark.parametrize("shape", [(N,), (20, 20)])
def test_minres_solves_a_singular_system_by_least_squares(shape, device):
    matrix = kg.gallery.neumann(shape)
    consistent = matrix @ random_values(matrix.shape[0], "float64")
    ours, theirs = run_both("minres", device, matrix, consistent + 0.01)
    assert ours[1] == theirs[1] == 0
    assert residual(matrix, ours[0], consistent) <= 1e-3


def test_minres_succeeds_in_as_few_steps_as_scipys(device):
    matrix, b = kg.gallery.poisson((20, 20)), np.ones(400)
    ours, theirs = run_both("minres", device, matrix, b, maxiter=28)
    assert ours[1] == theirs[1] == 0
    assert 1e-5 < residual(matrix, ours[0], b) <= residual(matrix, theirs[0], b) * 1.001
    assert residual(matrix, compat.minres(matrix, b)[0], b) <= 1e-5


def test_minres_checks_and_shows(capsys):
    for module in (compat, spla):
        assert module.minres(A + 1e-8 * GENERAL, B, check=True)[1] == 0
        with pytest.raises(ValueError, match="non-symmetric matrix"):
            module.minres(GENERAL, B, check=True)
        with pytest.raises(ValueError, match="non-symmetric preconditioner"):
            module.minres(A, B, M=GENERAL, check=True)
        with pytest.raises(ValueError, match="indefinite preconditioner"):
            module.minres(A, B, M=INDEFINITE - 9 * sp.eye_array(N))
    compat.minres(A, B, show=True)
    assert "converged" in capsys.readouterr().out


def test_failures_are_reported_by_info_alone():
    T, b = tridiagonal(400).astype(np.float32), 1 + np.sin(np.arange(400, dtype=np.float32))
    claimed, their_info = spla.cg(T, b)
    assert their_info == 0
    assert residual(T, claimed, b) > 1e-5
    assert compat.cg(T, b)[1] == 4000
    assert compat.cg(A, B, maxiter=0)[1] == 1
    assert compat.bicgstab(np.zeros((2, 2)), [1, 0])[1] == -10
    x, info = compat.cg(np.diag([1, -1]), [1, 1])
    assert (info, x.tolist()) == (20, [0, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.ones((N, 2))}, r"b has shape \(60, 2\)"),
        ({"x0": np.ones(3)}, r"x0 has shape \(3,\)"),
        ({"x0": "zero"}, "'Mb'"),
        ({"A": A[1:]}, "square"),
        ({"M": np.eye(3)}, "has 3 rows"),
        ({"atol": -1}, "atol"),
        ({"atol": None}, "atol"),
        ({"atol": "legacy"}, "atol"),
        ({"atol": np.nan}, "atol"),
        ({"tol": -1}, "^tol must be"),
        ({"tol": 1e-8, "rtol": 1e-9}, "only one of them"),
        ({"maxiter": 2.5}, "maxiter"),
        ({"restart": 0}, "restart"),
        ({"callback": 3, "callback_type": "x"}, "callback"),
        ({"callback_type": "y"}, "callback_type"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(kg.InputError, match=message):
        compat.gmres(**{"A": A, "b": B, **arguments})
