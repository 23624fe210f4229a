"""Each status and each kind of pivot in docs/statuses.md can be provoked, and its remedy works."""

import re

import numpy as np
import pytest

import krylovgpu as kg
from tests.support import ROOT, neumann, residual, solve_quietly, tridiagonal

PAGE = (ROOT / "docs/statuses.md").read_text("utf-8")
LINE, ONES = tridiagonal(40), np.ones(40)
WAVY = 1 + np.sin(np.arange(40))

# The system and the method that fail, and what the remedy changes.
FAILURES = {
    "max_iterations": ({"A": LINE, "b": ONES, "maxiter": 5}, {"maxiter": 50}),
    "stagnated": (
        {"A": LINE.astype("f4"), "b": WAVY.astype("f4"), "rtol": 1e-8},
        {"dtype": "float64"},
    ),
    "diverged": ({"A": np.array([[1e-20, 1], [1, 0]]), "b": np.eye(2)[0]}, {"method": kg.GMRES}),
    "breakdown": (
        {"A": np.array([[0, 2], [-2, 0]]), "b": np.eye(2)[0], "method": kg.BiCGStab},
        {"method": kg.GMRES},
    ),
    "indefinite": ({"A": np.diag([1, -1]), "b": np.ones(2)}, {"method": kg.MINRES}),
    "non_finite": (
        {"A": (1e-30 * LINE).astype("f4"), "b": (1e30 * ONES).astype("f4")},
        {"dtype": "float64"},
    ),
    "inconsistent": (
        {"A": neumann(40), "b": WAVY, "nullspace": "constant"},
        {"b": WAVY - WAVY.mean()},
    ),
}


def solve(A, b, method=kg.CG, **options):
    return method(A, **options).solve(b)


def test_the_page_lists_every_status_and_error():
    errors = {kind.__name__ for kind in kg.KrylovError.__subclasses__()} & set(kg.__all__)
    assert set(re.findall(r"^\| `(\w+)`", PAGE, re.MULTILINE)) == {*kg.Status, *errors}
    assert {*FAILURES, "converged", "stopped"} == set(kg.Status)


@pytest.mark.parametrize("status", FAILURES)
def test_a_failure_warns_and_its_remedy_works(status, device):
    failing, remedy = FAILURES[status]
    with pytest.warns(kg.ConvergenceWarning, match=status):
        assert solve(**failing, device=device).status == status
    mended = failing | remedy
    assert residual(mended["A"], solve(**mended, device=device).x, mended["b"]) <= 1e-8


def test_a_stopped_solve_goes_on_from_its_x(device):
    solver = kg.CG(LINE, device=device)
    stopped = solver.solve(ONES, callback=lambda step: step.iteration == 5)
    assert stopped.status == "stopped"
    assert solver.solve(ONES, x0=stopped.x).history[0] == pytest.approx(stopped.residual)


def test_a_null_space_names_the_failure_of_any_method(method, device):
    A, b = neumann(40), np.eye(40)[0]
    assert not solve_quietly(method(A, maxiter=100, device=device), b).converged
    solver = method(A, preconditioner=kg.IC0(), nullspace="constant", device=device)
    assert solve_quietly(solver, b).status == "inconsistent"


@pytest.mark.parametrize(
    ("kind", "A", "failing", "remedy"),
    [
        ("structural", [[0, 1], [1, 0]], kg.ILU0(), kg.ILUT()),
        ("structural", [[0, 1], [1, 0]], kg.Jacobi(), kg.ILU0(matching=True)),
        ("numerical", [[1, 1, 0], [1, 1, 1], [0, 1, 1]], kg.ILU0(), kg.ILUT()),
        ("numerical", [[1, 1, 0], [1, 1, 1], [0, 1, 1]], kg.ILU0(), kg.ILU0(boost=(1e-12, 1e-3))),
        ("negative", [[1, 2], [2, 1]], kg.IC0(shift=0), kg.IC0()),
        ("negative", [[-1, 0], [0, 2]], kg.IC0(), kg.ILU0()),
    ],
)
def test_a_pivot_has_its_kind_and_its_remedy_works(kind, A, failing, remedy, device):
    with pytest.raises(kg.ZeroPivotError) as caught:
        kg.GMRES(A, preconditioner=failing, device=device)
    assert caught.value.kind == kind
    assert f'kind="{kind}"' in PAGE
    assert kg.GMRES(A, preconditioner=remedy, device=device).solve(np.arange(len(A))).converged
