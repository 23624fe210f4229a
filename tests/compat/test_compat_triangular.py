"""`compat.spsolve_triangular`, side by side with SciPy's."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from krylovgpu.compat import spsolve_triangular
from tests.support import assert_close, dominant, host, is_single, on, random_values

N = 50
GENERAL = dominant(N, "float64", hermitian=False)
L = sp.tril(GENERAL, format="csr")
B = random_values(N, "float64", seed=1)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit", [True, False])
@pytest.mark.parametrize("shape", [(N,), (N, 1), (N, 3)])
def test_answers_are_scipys(lower, unit, shape, dtype, device):
    triangle = (sp.tril if lower else sp.triu)(dominant(N, dtype, hermitian=False), format="csr")
    b = random_values(shape, dtype)
    given = on(device, b)
    x = spsolve_triangular(on(device, triangle), given, lower, False, False, unit)
    narrow = sp.csr_matrix(triangle.toarray())  # SciPy 1.14 takes only 32-bit indices
    expected = spla.spsolve_triangular(narrow, b, lower, False, False, unit)
    assert (type(x), x.dtype) == (type(given), expected.dtype)
    assert_close(x, expected, 1e-4 if is_single(dtype) else 1e-12)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_whatever_scipy_takes_is_solved():
    for matrix, b in [
        (L.toarray(), B.tolist()),
        (sp.csc_matrix(L), np.arange(N)),
        (sp.lil_array(L), 1j * B),
        (sp.coo_array(L.astype(np.float32)), B),
        (sp.csr_array(np.tri(N, dtype=int)), B.astype(np.float32)),
    ]:
        x, expected = spsolve_triangular(matrix, b, lower=1), spla.spsolve_triangular(matrix, b)
        assert x.dtype == expected.dtype
        assert_close(x, expected, 1e-6)


def test_the_other_triangle_is_ignored_and_nothing_is_overwritten(device):
    matrix, b = on(device, GENERAL.copy()), on(device, B.copy())
    x = spsolve_triangular(matrix, b, overwrite_A=True, overwrite_b=True)
    assert_close(x, scipy.linalg.solve_triangular(GENERAL.toarray(), B, lower=True), 1e-12)
    assert np.array_equal(host(matrix.toarray()), GENERAL.toarray())
    assert np.array_equal(host(b), B)


def test_the_answer_is_where_b_is(device):
    for matrix, b in [(L, on(device, B)), (on(device, L), B)]:
        x = spsolve_triangular(matrix, b)
        assert type(x) is type(b)
        assert_close(L @ host(x), B, 1e-12)


@pytest.mark.parametrize(
    ("matrix", "b", "kind", "message"),
    [
        (sp.tril(L, -1, format="csr"), B, np.linalg.LinAlgError, "row 0.*singular"),
        (sp.csr_array(([1.0, 0.0], [0, 1], [0, 1, 2])), B[:2], np.linalg.LinAlgError, "row 1"),
        (L[1:], B, ValueError, "A must be a square matrix"),
        (L, B[1:], ValueError, r"b has shape \(49,\)"),
        (L, np.ones((N, 2, 2)), ValueError, "b has shape"),
    ],
)
def test_errors_are_of_scipys_kinds(matrix, b, kind, message, device):
    with pytest.raises(kind):
        spla.spsolve_triangular(matrix, b)
    with pytest.raises(kind, match=message):
        spsolve_triangular(on(device, matrix), on(device, b))


def test_a_value_that_is_not_finite_is_named(device):
    with pytest.raises(ValueError, match=r"A\[1, 0\] is nan"):
        spsolve_triangular(on(device, np.array([[1, 0], [np.nan, 1]])), [1, 1])
