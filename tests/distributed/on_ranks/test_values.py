import copy
import pickle

import numpy as np
import pytest

import krylovgpu as kg
from tests.distributed.on_ranks.support import shared, whole
from tests.support import assert_close, dominant, random_values, residual

A, B = kg.gallery.diffusion((12, 12)), np.ones(144)


def test_an_inner_solve_is_on_the_whole_matrix(device):
    matrix, rows = shared(A, "one empty", device)
    inner = kg.Krylov("cg", kg.Jacobi(), rtol=1e-12)
    assert kg.GMRES(matrix, preconditioner=inner.build(matrix)).solve(B[rows]).iterations == 1
    solver = kg.GMRES(matrix, preconditioner=inner)
    solver.update(3 * A[rows])
    result = solver.solve(B[rows])
    assert result.iterations == 1
    assert residual(3 * A, whole(result.x), B) <= 1e-8


def test_a_copy_is_independent_and_what_cannot_be_done_says_so(device):
    matrix, rows = shared(A, device=device)
    solver = kg.CG(matrix, preconditioner=kg.IC0())
    solver.update(2 * A[rows])
    twin = copy.copy(solver)
    solver.update(A[rows])
    assert residual(2 * A, whole(twin.solve(B[rows]).x), B) <= 1e-8
    with pytest.raises(kg.InputError, match="cannot be pickled"):
        pickle.dumps(solver)


@pytest.mark.parametrize("transpose", ["T", "C"])
@pytest.mark.parametrize(
    "options",
    [None, kg.Jacobi(), kg.ILU0(ordering="rcm"), kg.AMG(coarse_rows=9), kg.LU()],
    ids=repr,
)
def test_transposes(options, transpose, device):
    flow, b = dominant(200, "complex128", hermitian=False), random_values(200, "complex128")
    matrix, rows = shared(flow, "one empty", device)
    solver = kg.GMRES(matrix, preconditioner=options)
    for factor in (1, 2j):
        solver.update(factor * flow[rows])
        dense = (factor * flow).toarray().T
        expected = np.linalg.solve(dense.conj() if transpose == "C" else dense, b)
        assert_close(whole(solver.solve(b[rows], transpose=transpose).x), expected, 1e-6)
