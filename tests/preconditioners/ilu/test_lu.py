"""Complete factors against a dense solve."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.preconditioners.coupled.systems import darcy, flow
from tests.support import arrow, assert_close, dominant, host, random_values

SYSTEMS = {
    "definite": lambda: kg.gallery.diffusion((20, 20)),
    "rows out of order": lambda: dominant(300, "complex128", hermitian=False)[::-1],
    "Stokes": lambda: flow(6).matrix(),
    "Darcy": lambda: darcy(8).matrix(),
    "a full row": lambda: arrow(300),
    "units": lambda: sp.diags_array(np.logspace(-100, 100, 343)) @ kg.gallery.convection(7),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_factors_multiply_to_the_matrix_and_solve_with_it(name, device):
    A = sp.csr_array(SYSTEMS[name]())
    M, x = kg.LU().build(A, device), random_values((A.shape[0], 2), A.dtype)
    assert_close(M @ (A @ x), x, 1e-9)
    permuted = A[host(M.row_permutation)][:, host(M.permutation)]
    assert_close((M.L @ M.U).toarray(), permuted.toarray(), 1e-11)
    assert (M.L.diagonal() == pytest.approx(1), sp.triu(M.L, 1).nnz, sp.tril(M.U, -1).nnz) == (
        True,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("matrix", "rows", "kind"),
    [
        ([[1, 0, 0], [0, 1, 2], [0, 2, 4]], (1, 2), "numerical"),
        ([[1, 1, 0], [0, 0, 0], [0, 1, 1]], (1,), "structural"),
    ],
)
def test_a_singular_matrix_names_a_row(matrix, rows, kind, device):
    with pytest.raises(kg.ZeroPivotError, match="LU") as caught:
        kg.LU().build(matrix, device)
    assert caught.value.row in rows
    assert caught.value.kind == kind


def test_no_rows_and_one(device):
    assert (kg.LU().build(np.zeros((0, 0)), device) @ np.zeros(0)).shape == (0,)
    assert kg.LU().build([[4]], device) @ [2] == [0.5]
