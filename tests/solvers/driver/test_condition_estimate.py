import numpy as np
import pytest

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import random_values, solve_quietly, tridiagonal, twisted


@pytest.mark.parametrize("scale", [1, -1, 1e-150])
@pytest.mark.parametrize("options", [None, kg.Jacobi(), kg.IC0(ordering="natural")], ids=repr)
def test_it_is_that_of_the_preconditioned_matrix(options, scale, device):
    A, _ = twisted((14, 15))
    M = np.eye(210) if options is None else options.build(A) @ np.eye(210)
    spectrum = abs(np.linalg.eigvals(M @ A))
    exact, B = spectrum.max() / spectrum.min(), random_values((210, 4), "complex128")
    A = (abs(scale) if isinstance(options, kg.IC0) else scale) * A
    solver = kg.CG(A, preconditioner=options, rtol=1e-12, device=device)
    block = solver.solve(B)
    for result in (solver.solve(B[:, 0]), block, *block.columns):
        assert 0.98 * exact <= result.condition_estimate <= exact * (1 + 1e-8)


def test_long_solves_span_several_bursts(device):
    result = kg.CG(tridiagonal(2500), device=device).solve(random_values(2500, "float64"))
    assert result.condition_estimate == pytest.approx(np.tan(np.pi / 2 / 2501) ** -2, rel=1e-3)


def test_there_is_none_without_steps_of_cg(method, device):
    solver = method(gallery.poisson(9), device=device)
    assert (solver.solve(np.ones(9)).condition_estimate is None) == (method is not kg.CG)
    assert solver.solve(np.zeros((9, 2))).condition_estimate is None
    indefinite = solve_quietly(kg.CG(np.diag([3.0, 2, -1]), device=device), np.ones(3))
    assert indefinite.condition_estimate is None
