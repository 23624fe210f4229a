"""PyAMG's hierarchies under our kernels."""

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import assert_close, on, random_values, residual


def advection():
    A, _ = pyamg.gallery.advection_2d((60, 60), theta=np.pi / 6)
    return sp.csr_array(A)


def with_modes():
    A, modes = pyamg.gallery.linear_elasticity((30, 30))
    return pyamg.smoothed_aggregation_solver(A, modes)


HIERARCHIES = {
    "classical": (lambda: pyamg.ruge_stuben_solver(gallery.diffusion((70, 70))), kg.CG),
    "root-node": (lambda: pyamg.rootnode_solver(gallery.diffusion((70, 70))), kg.CG),
    "blocks": (with_modes, kg.CG),
    "AIR": (lambda: pyamg.air_solver(gallery.convection(15, 20)), kg.GMRES),
    "AIR, pure advection": (lambda: pyamg.air_solver(advection()), kg.GMRES),
    "complex": (
        lambda: pyamg.smoothed_aggregation_solver(
            gallery.helmholtz(3000, 60), symmetry="symmetric"
        ),
        kg.GMRES,
    ),
    "two levels": (
        lambda: pyamg.ruge_stuben_solver(gallery.diffusion((70, 70)), max_levels=2),
        kg.CG,
    ),
    "one level": (lambda: pyamg.ruge_stuben_solver(gallery.poisson(5)), kg.CG),
}


@pytest.mark.parametrize("name", HIERARCHIES)
def test_solves_and_follows_updates(name, device):
    make, method = HIERARCHIES[name]
    ml = make()
    A = sp.csr_array(ml.levels[0].A)
    b = random_values(A.shape[0], A.dtype)
    solver = method(on(device, A), preconditioner=kg.AMG.from_pyamg(ml))
    result = solver.solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert result.iterations <= 30
    assert f"AMG.from_pyamg(<{len(ml.levels)} level" in result.method
    assert "smoother replaces PyAMG's" in result.notes[0]
    solver.update(on(device, 4 * A))
    assert_close(solver.solve(b).x, result.x / 4, 1e-12)


def test_cycle_equals_pyamgs_own_under_the_same_smoother(device):
    A = gallery.diffusion((40, 40))
    ml = pyamg.rootnode_solver(A, max_coarse=30)
    M = kg.AMG.from_pyamg(ml, smoother="l1_jacobi", sweeps=1, precision="full").build(A, device)
    assert M.levels == len(ml.levels)
    assert "gauss_seidel" in M.notes[0]

    def l1_jacobi(matrix, x, b):
        roots = np.sqrt(matrix.diagonal())
        x += 1.5 * (b - matrix @ x) / (roots * (abs(matrix) @ (1 / roots)))

    for level in ml.levels:
        level.presmoother = level.postsmoother = l1_jacobi
    r = random_values(1600, "float64")
    assert_close(M @ r, ml.aspreconditioner() @ r, 1e-10)


def test_levels_of_another_matrix_are_kept_as_they_are(device):
    ml = pyamg.ruge_stuben_solver(gallery.poisson((40, 40)))
    A, r = gallery.diffusion((40, 40)), random_values(1600, "float64")
    M = kg.AMG.from_pyamg(ml).build(A, device)
    assert any("another matrix" in note for note in M.notes)
    expected = kg.AMG.from_pyamg(ml).build(gallery.poisson((40, 40)), device) @ r
    M.update(2 * A)
    assert (M @ r).tobytes() == expected.tobytes()


def test_bad_hierarchies(device):
    ml = pyamg.ruge_stuben_solver(gallery.poisson((20, 20)))
    with pytest.raises(kg.InputError, match="MultilevelSolver"):
        kg.AMG.from_pyamg(gallery.poisson(9))
    with pytest.raises(kg.InputError, match="has 400 rows, but the system has 9"):
        kg.AMG.from_pyamg(ml).build(gallery.poisson(9), device)
    ml.levels[1].P = ml.levels[0].P
    with pytest.raises(kg.InputError, match="level 1"):
        kg.AMG.from_pyamg(ml)
