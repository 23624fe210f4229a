"""Triangular plans against dense substitution."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import assert_close, dominant, on, random_values, tridiagonal


@pytest.mark.parametrize("transpose", ["N", "T", "C"])
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("lower", [True, False])
def test_agrees_with_dense_substitution(lower, unit, transpose, dtype, device):
    A, B = dominant(70, dtype, hermitian=False) / 4, random_values((70, 3), dtype)
    plan = kg.TriangularPlan(on(device, A), lower, unit, transpose)
    expected = scipy.linalg.solve_triangular(A.toarray(), B, transpose, lower, unit)
    tolerance = 50 * np.finfo(dtype).eps
    assert_close(plan.solve(on(device, B)), expected, tolerance)
    assert_close(plan.solve(B[:, 1]), expected[:, 1], tolerance)


def test_unit_diagonal_ignores_what_is_stored(device):
    strict, b = sp.tril(tridiagonal(8), -1), np.ones(8)
    for T in (strict, strict + 7 * sp.eye_array(8)):
        y = kg.TriangularPlan(T, unit_diagonal=True, device=device).solve(b)
        assert list(y) == list(range(1, 9))
    empty = kg.TriangularPlan(sp.csr_array((8, 8)), unit_diagonal=True, device=device)
    assert np.array_equal(empty.solve(b), b)


def test_wider_b_is_not_cut_down(device):
    T, b = sp.tril(dominant(30, "float32", hermitian=False)), random_values(30, "complex128")
    plan = kg.TriangularPlan(T, device=device)
    assert_close(T @ plan.solve(b), b, 1e-14)
    plan.update(2 * T)
    assert_close(2 * T @ plan.solve(b), b, 1e-14)


@pytest.mark.parametrize(("lower", "transpose"), [(True, "N"), (False, "N"), (True, "T")])
def test_levels_of_a_grid_are_its_antidiagonals(lower, transpose, device):
    A = kg.gallery.poisson((7, 5))
    assert kg.TriangularPlan(A, lower, transpose=transpose, device=device).levels == 7 + 5 - 1


def test_singular_triangle_is_refused_at_analysis(device):
    T = tridiagonal(5)
    T[3, 3] = 0
    for kind in ("numerical", "structural"):
        with pytest.raises(kg.ZeroPivotError, match="unit_diagonal") as caught:
            kg.TriangularPlan(T, device=device)
        assert (caught.value.row, caught.value.kind) == (3, kind)
        T.eliminate_zeros()


def test_bad_arguments(device):
    T = tridiagonal(3)
    with pytest.raises(kg.InputError, match="transpose"):
        kg.TriangularPlan(T, transpose="H", device=device)
    with pytest.raises(kg.InputError, match="method"):
        kg.TriangularPlan(T, method="fast", device=device)
    with pytest.raises(kg.InputError, match=r"b\[1\] is nan"):
        kg.TriangularPlan(T, device=device).solve([1, np.nan, 1])
