import copy
import pickle

import numpy as np
import pytest

import krylovgpu as kg
from tests.distributed.on_ranks.support import shared, whole
from tests.support import residual

A, B = kg.gallery.diffusion((12, 12)), np.ones(144)


def test_an_inner_solve_on_each_block_or_on_the_whole_matrix(device):
    matrix, rows = shared(A, "one empty", device)
    inner = kg.Krylov("cg", kg.Jacobi(), rtol=1e-12)
    assert residual(A, whole(kg.GMRES(matrix, preconditioner=inner).solve(B[rows]).x), B) <= 1e-8
    assert kg.GMRES(matrix, preconditioner=inner.build(matrix)).solve(B[rows]).iterations == 1


def test_a_copy_is_independent_and_what_cannot_be_done_says_so(device):
    matrix, rows = shared(A, device=device)
    solver = kg.CG(matrix, preconditioner=kg.IC0())
    solver.update(2 * A[rows])
    twin = copy.copy(solver)
    solver.update(A[rows])
    assert residual(2 * A, whole(twin.solve(B[rows]).x), B) <= 1e-8
    with pytest.raises(kg.InputError, match="cannot be pickled"):
        pickle.dumps(solver)
    with pytest.raises(kg.InputError, match="share out its transpose"):
        solver.solve(B[rows], transpose="T")
