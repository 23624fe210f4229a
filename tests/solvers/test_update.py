"""New values on an old pattern."""

import time

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import assert_close, dominant, random_values, residual, tridiagonal

A = dominant(50, "float64", hermitian=True)
B = random_values(50, "float64")
THINNER = sp.csr_array(A.multiply(abs(A) > 0.1))
THINNER.eliminate_zeros()
WIDER = A + tridiagonal(50)


@pytest.fixture(params=["solver", "preconditioner", "plan"])
def subject(request, preconditioner, device):
    """How to make something that can be updated, and how to use it."""
    if request.param == "solver":
        return (
            lambda matrix: kg.CG(matrix, preconditioner=preconditioner, rtol=1e-12, device=device),
            lambda solver: solver.solve(B).x,
        )
    if preconditioner is None:
        lower = request.param == "plan"
        return (
            lambda matrix: kg.TriangularPlan(matrix, lower, transpose="T", device=device),
            lambda plan: plan.solve(B),
        )
    return lambda matrix: preconditioner.build(matrix, device), lambda M: M @ B


def test_doubled_values_halve_the_answer(subject):
    make, use = subject
    thing = make(A)
    before = use(thing)
    thing.update(2 * A)
    assert_close(use(thing), before / 2, 1e-10)


def test_entries_may_go_and_come_back(subject):
    make, use = subject
    thing = make(A)
    before = use(thing)
    assert THINNER.nnz < A.nnz
    thing.update(THINNER)
    padded = A.copy()
    padded.data[:] = THINNER.toarray()[A.nonzero()]
    assert_close(use(thing), use(make(padded)), 1e-10)
    thing.update(A)
    assert_close(use(thing), before, 1e-10)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (WIDER, "outside the pattern"),
        (tridiagonal(49), "49 rows"),
        (A * 1j, "complex"),
        (A * np.nan, "finite"),
    ],
)
def test_refused_update_changes_nothing(subject, matrix, message):
    make, use = subject
    thing = make(A)
    before = use(thing)
    with pytest.raises(kg.InputError, match=message):
        thing.update(matrix)
    assert np.array_equal(use(thing), before)


@pytest.mark.parametrize(
    "preconditioner", [kg.Jacobi(), kg.ILU0(), kg.IC0(), kg.BlockILU0(2), kg.BlockJacobi(1)]
)
def test_zero_pivot_in_an_update_changes_nothing(subject):
    make, use = subject
    thing = make(A)
    before = use(thing)
    singular = 3 * A
    singular[0, 0] = 0
    with pytest.raises(kg.ZeroPivotError):
        thing.update(singular)
    assert np.array_equal(use(thing), before)
    thing.update(2 * A)
    assert_close(use(thing), before / 2, 1e-10)


def test_the_time_of_a_set_up_includes_the_preconditioners(device):
    class Slow(kg.Jacobi):
        def _set_up(self, backend, csr):
            time.sleep(0.02)
            return super()._set_up(backend, csr)

    assert kg.CG([[2.0]], preconditioner=Slow(), device=device).solve([1]).setup_seconds >= 0.02


def test_update_is_checked_for_symmetry(device):
    with pytest.raises(kg.InputError, match="triangle"):
        kg.CG(A, device=device).update(sp.triu(A))


def test_built_preconditioner_stays_frozen_until_its_own_update(device):
    first, second = tridiagonal(50), tridiagonal(50, -1, 3, -1)
    M = kg.IC0(ordering="natural").build(first, device)
    solver = kg.CG(first, preconditioner=M)
    solver.update(second)
    frozen = solver.solve(B)
    assert frozen.iterations > 5
    assert residual(second, frozen.x, B) <= 1e-8
    M.update(second)
    assert solver.solve(B).iterations == 1
