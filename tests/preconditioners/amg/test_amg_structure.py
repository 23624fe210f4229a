"""What multigrid makes of blocks, wide stencils, fixed rows and empty ones."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from tests.preconditioners.amg.test_amg import solid, solve
from tests.support import on, random_values, residual


def cells_of_one_field(size):
    """A scalar problem with four unknowns to a cell, and full blocks between cells, as in DG."""
    order = np.arange(size**2).reshape(size // 2, 2, size // 2, 2).transpose(0, 2, 1, 3).ravel()
    return gallery.diffusion((size, size), full=True)[order][:, order].tobsr((4, 4))


@pytest.mark.parametrize("form", ["blocks", "rows", "hint"])
def test_the_unknowns_of_a_cell_are_not_taken_for_fields(form, device):
    A = cells_of_one_field(80)
    plain = solve(A.tocsr(), device, kg.AMG(block_size=1))
    options = kg.AMG(block_size=4 if form == "hint" else None)
    given = A if form == "blocks" else A.tocsr()
    result = kg.CG(given, preconditioner=options, device=device).solve(
        random_values(6400, "float64", seed=1)
    )
    assert result.iterations <= plain.iterations + 2
    assert "block_size=4" not in result.method
    assert any("for one field" in note for note in result.notes) == (form != "rows")


def test_a_wide_stencil_is_not_taken_for_blocks(device):
    line = sp.diags_array([1.0, -16, 30, -16, 1], offsets=range(-2, 3), shape=(24, 24))
    A = sp.csr_array(sp.kronsum(sp.kronsum(line, line), line))
    result = solve(A, device)
    assert "block_size" not in result.method
    assert result.iterations <= 20


def test_a_solid_with_no_modes_is_coarsened_by_components(device):
    A, _ = solid((20, 10, 10))
    M = kg.AMG().build(A, device)
    assert any("each component by itself" in note for note in M.notes)
    push = np.tile([1.0, 0, 0], A.shape[0] // 3)
    assert not (M @ push).reshape(-1, 3)[:, 1:].any()
    assert solve(A, device, M).iterations <= 70


@pytest.mark.parametrize("has_modes", [True, False])
@pytest.mark.parametrize("how", ["unit rows", "penalty"])
def test_a_solid_on_rollers_takes_no_more_steps_than_a_free_one(how, has_modes, device):
    A, modes = solid((20, 8, 8))
    is_fixed = np.zeros((20, 8, 8, 3))
    is_fixed[:, 0, :, 1] = 1
    fixed, free = (sp.diags_array(each.ravel()) for each in (is_fixed, 1 - is_fixed))
    held = sp.csr_array(A + 1e20 * fixed if how == "penalty" else free @ A @ free + fixed)
    options = kg.AMG(modes if has_modes else None, block_size=3)
    assert solve(held, device, options).iterations <= solve(A, device, options).iterations + 3


def with_empty_rows(A, rows):
    keep = sp.diags_array(1.0 - np.isin(np.arange(A.shape[0]), rows))
    return sp.csr_array(keep @ A @ keep)


@pytest.mark.parametrize("method", [kg.CG, kg.GMRES])
def test_empty_rows_stay_out_of_the_hierarchy(method, device):
    whole, rows = gallery.poisson((90, 90)), [0, 777, 4000]
    A, b = with_empty_rows(whole, rows), random_values(8100, "float64")
    solver, usual = method(on(device, A), preconditioner=kg.AMG()), solve(whole, device).iterations
    with pytest.warns(kg.ConvergenceWarning, match="inconsistent"):
        least_squares = solver.solve(b)
    assert least_squares.residual == pytest.approx(np.linalg.norm(b[rows]) / np.linalg.norm(b))
    b[rows] = 0
    for result in (solver.solve(b), least_squares):
        assert result.iterations <= usual + 2
        assert residual(A, result.x, b) <= 2e-8
        assert not result.x[rows].any()


def test_a_row_may_become_empty_in_an_update_and_fill_again(device):
    A, b = gallery.poisson((50, 50)), np.ones(2500)
    solver = kg.CG(A, preconditioner=kg.AMG(), device=device, maxiter=100)
    solver.update(with_empty_rows(A, [7]))
    with pytest.warns(kg.ConvergenceWarning):
        assert solver.solve(b).status == "inconsistent"
    solver.update(A)
    assert residual(A, solver.solve(b).x, b) <= 1e-8


def test_a_w_cycle_takes_fewer_steps_where_there_are_many_levels(device):
    A = gallery.anisotropic((300, 300))
    v, w = (solve(A, device, kg.AMG(cycle=cycle, coarse_rows=50)) for cycle in "VW")
    assert "cycle='W'" in w.method
    assert w.iterations <= 0.9 * v.iterations
