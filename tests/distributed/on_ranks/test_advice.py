"""What the messages and the docs advise for a `DistributedMatrix`."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.distributed import DistributedMatrix
from tests.advice_support import advised, refusal
from tests.distributed.on_ranks.support import LAST, is_the_same_everywhere, own_rows, shared, whole
from tests.support import assert_close, tridiagonal

A, B, ROWS = tridiagonal(40, -1, 4, -1), np.sin(np.arange(40)), own_rows(40)


def assert_solved(matrix, result):
    assert_close(whole(result.x), np.linalg.solve(matrix.toarray(), B), 1e-7)


@pytest.mark.parametrize("column", [39, 38, 0], ids=["diagonal", "one block", "two blocks"])
def test_complex_symmetric_is_not_hermitian(column, device):
    matrix = sp.csr_array(A + sp.coo_array(([0.01j] * 2, ([39, column], [column, 39])), A.shape))
    given, _ = shared(matrix, device=device)
    message = refusal(kg.CG, given)
    assert is_the_same_everywhere(message)
    assert "complex symmetric is not Hermitian" in message
    assert f"A[39, {column}]" in message
    assert_solved(matrix, advised(message, r"kg\.GMRES.*\)\)", A=given).solve(B[ROWS]))


def test_a_rank_with_no_rows(device):
    rows = own_rows(40, "one empty")
    own = A[rows] if rows.stop > rows.start else None
    if LAST:
        shape = advised(refusal(DistributedMatrix, own), r"with shape (\(.*?\))", n=40)
        own = sp.csr_array(shape) if own is None else own
    assert_solved(A, kg.CG(DistributedMatrix(own), device=device).solve(B[rows]))


def test_inner_solves_on_the_diagonal_block_and_on_the_whole(device):
    given, _ = shared(A)
    for inner in (given.diagonal_block(), given):
        solve = kg.CG(inner, rtol=0.1, device=device).solve
        assert_solved(A, kg.GMRES(given, preconditioner=solve, device=device).solve(B[ROWS]))
