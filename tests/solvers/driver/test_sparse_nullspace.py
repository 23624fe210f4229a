"""Null spaces of many sparse vectors, and `nullspace="auto"`."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import assert_close, neumann, on, random_values, residual, solve_quietly

PARTS = sp.block_diag([neumann(7), sp.csr_array((1, 1)), neumann(9), 3 * neumann(5)], "csr")
INDICATORS = sp.block_diag([sp.csr_array(np.ones((n, 1))) for n in (7, 1, 9, 5)], "csr")


@pytest.mark.parametrize("name", ["jacobi", "ic0", "amg"])
@pytest.mark.parametrize("given", ["auto", "apart", "overlapping"])
def test_x_is_the_least_squares_solution(method, name, given, dtype, device):
    mixing = [[1, 1, 2, 0, 0], [0, 0, 0, 5, 0], [1, -1, 0, 0, 0], [0, 0, 0, 0, 1e-9]]
    vectors = {"apart": INDICATORS, "overlapping": INDICATORS @ sp.csr_array(np.array(mixing))}
    M = {"jacobi": kg.Jacobi(), "ic0": kg.IC0(ordering="multicolor"), "amg": kg.AMG()}[name]
    A, B = on(device, PARTS.astype(dtype)), random_values((22, 3), dtype)
    solver = method(A, preconditioner=M, nullspace=vectors.get(given, given))
    expected = np.linalg.pinv(PARTS.toarray()) @ B
    result = solve_quietly(solver, B)
    assert result.status == "inconsistent"
    assert_close(result.x, expected, 2e-3)
    other = copy.deepcopy(solver)
    other.update(2 * PARTS.astype(dtype))
    assert_close(solve_quietly(other, B[:, 0]).x, expected[:, 0] / 2, 2e-3)


def test_vectors_that_are_not_null_are_refused(device):
    with pytest.raises(kg.InputError, match="not in the null space"):
        kg.CG(PARTS, nullspace=sp.eye_array(22, 3), device=device)
    with pytest.raises(kg.InputError, match="has shape"):
        kg.CG(PARTS, nullspace=INDICATORS[1:], device=device)
    solver = kg.CG(PARTS, nullspace="auto", device=device)
    with pytest.raises(kg.InputError, match="not in the null space"):
        solver.update(PARTS + sp.eye_array(22))


def test_thousands_of_vectors_take_memory_in_proportion_to_their_entries(device):
    A = sp.kron(sp.eye_array(5000), neumann(10), "csr")
    vectors, b = sp.kron(sp.eye_array(5000), np.ones((10, 1))), A @ random_values(50_000, "float64")
    kg.CG(A, nullspace=vectors, device=device).solve(b)
    tracemalloc.start()
    x = kg.Krylov("cg", nullspace=vectors).build(A, device).solve(b).x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert residual(A, x, b) <= 1e-8
    assert abs(vectors.T @ x).max() < 1e-10
    assert peak < 20 * A.data.nbytes
