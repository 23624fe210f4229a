"""Whatever the system, the status tells the truth."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import krylovgpu as kg
from tests.support import PRECONDITIONERS, random_values, residual, solve_quietly


def spectrum_matrix(n, dtype, kind, decades, seed):
    basis, _ = np.linalg.qr(random_values((n, n), np.result_type(dtype, np.float64), seed))
    other, _ = np.linalg.qr(random_values((n, n), basis.dtype, seed + 1))
    values = np.logspace(0, -decades, n)
    if kind == "indefinite":
        values[::2] *= -1
    if kind == "singular":
        values[-1] = 0
    A = (basis * values) @ (other if kind == "general" else basis).conj().T
    if kind == "sparse":
        A = A * (np.eye(n) + np.random.default_rng(seed).random((n, n)) > 0.7)
    return sp.csr_array(A.astype(dtype))


@settings(max_examples=120)
@given(
    n=st.integers(1, 12).map(lambda half: 2 * half),
    kind=st.sampled_from(["definite", "indefinite", "singular", "general", "sparse"]),
    decades=st.integers(0, 12),
    name=st.sampled_from(list(PRECONDITIONERS)),
    rtol=st.sampled_from([1e-2, 1e-5, 1e-8, 1e-13, 0.0]),
    exponent=st.integers(-20, 20),
    guess=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_status_is_true(method, dtype, device, n, kind, decades, name, rtol, exponent, guess, seed):
    A = spectrum_matrix(n, dtype, kind, decades, seed)
    b, x0 = random_values((2, n), dtype, seed + 2) * 10.0**exponent
    x0 = x0 * guess
    try:
        solver = method(A, preconditioner=PRECONDITIONERS[name], device=device, check=False)
    except kg.ZeroPivotError:
        solver = method(A, device=device, check=False)
    result = solve_quietly(solver, b, x0, rtol=rtol, maxiter=150)

    assert np.isfinite(result.x).all()
    assert len(result.history) == result.iterations + 1 <= 151
    # Two correct evaluations of b − A x in doubles differ by the rounding of the product.
    size = abs(A) @ abs(result.x).astype(float) + abs(b)
    rounding = 8 * np.finfo(float).eps * np.linalg.norm(size) / np.linalg.norm(abs(b).astype(float))
    true = residual(A, result.x, b)
    assert abs(result.residual - true) <= rounding
    assert result.converged == (result.residual <= rtol)
    if result.status != "max_iterations":
        assert true <= residual(A, x0, b) + rounding
