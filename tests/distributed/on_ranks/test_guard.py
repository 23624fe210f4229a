import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.distributed.on_ranks.support import SHARES, is_the_same_everywhere, shared, whole
from tests.hidden_rows import error, has_tripped, penalty_rows, scaled_residual, unit_rows
from tests.support import on, random_values, solve_quietly


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("M", [None, kg.ILU0(ordering="multicolor")], ids=repr)
def test_penalty_rows(method, M, shares, device):
    A, b, x = penalty_rows(20, 1e12)
    matrix, rows = shared(A, shares, device)
    result = method(matrix, preconditioner=M).solve(on(device, b[rows]))
    assert has_tripped(result)
    assert error(whole(result.x), x) < 1e-5
    assert is_the_same_everywhere((result.iterations, result.scaled_residual))


def test_unit_rows_beside_steel(device):
    A, b, x = unit_rows(20, 2e11)
    matrix, rows = shared(A, device=device)
    solver = kg.BiCGStab(matrix, preconditioner=kg.Jacobi())
    with pytest.warns(kg.ConvergenceWarning, match="as good as rounding allows"):
        assert error(whole(solver.solve(b[rows]).x), x) < 1e-10
    assert error(whole(solver.solve(b[rows], norm="scaled").x), x) < 1e-5


@pytest.mark.parametrize("M", [None, kg.ILU0(ordering="rcm")], ids=repr)
def test_a_rows_largest_entry_may_belong_to_another_rank(M, device):
    far = sp.csr_array(np.diag(10.0 ** (np.arange(40) % 7))[::-1])
    A, x = sp.csr_array(far + 3 * sp.eye_array(40)), random_values(40, "float64")
    matrix, rows = shared(A, device=device)
    solver, b = kg.GMRES(matrix, preconditioner=M, maxiter=0, rtol=0), A @ x
    rough = solve_quietly(solver, b[rows], x0=x[rows] + 1)
    assert rough.scaled_residual == pytest.approx(scaled_residual(A, x + 1, b))
    assert solve_quietly(solver, b[rows], x0=x[rows] * (1 + 2e-16)).scaled_residual == 0
