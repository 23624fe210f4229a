"""Algebraic multigrid as users meet it."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from tests.support import (
    arrow,
    assert_close,
    dominant,
    host,
    neumann,
    on,
    random_values,
    residual,
    tridiagonal,
    twisted,
)


def solve(A, device, options=None, method=kg.CG, consistent=False):
    b = random_values(A.shape[0], A.dtype, seed=1)
    b = b - b.mean() if consistent else b
    result = method(on(device, A), preconditioner=options or kg.AMG()).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    return result


def solid(shape):
    return gallery.elasticity(shape), kg.rigid_body_modes(gallery.elasticity_nodes(shape))


HARD = {
    "anisotropy, 2-D": lambda: gallery.anisotropic((450, 450)),
    "anisotropy, 3-D": lambda: gallery.anisotropic((59, 59, 59)),
    "jumps, 2-D": lambda: gallery.jumps((450, 450)),
    "jumps, 3-D": lambda: gallery.jumps((59, 59, 59)),
    "jumps from cell to cell": lambda: gallery.jumps((300, 300), width=1),
    "Neumann, 2-D": lambda: gallery.neumann((450, 450)),
    "Neumann, 3-D": lambda: gallery.neumann((59, 59, 59)),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_problems_take_at_most_40_steps(name, device):
    assert solve(HARD[name](), device, consistent="Neumann" in name).iterations <= 40


def test_rigid_body_modes_are_what_elasticity_needs(device):
    A, modes = solid((60, 9, 9))
    with_modes = solve(A, device, kg.AMG(near_nullspace=on(device, modes)))
    assert "near_nullspace=<6 vectors>, block_size=3" in with_modes.method
    assert "found 3×3 blocks" in with_modes.notes
    assert with_modes.iterations <= 30 < solve(A, device).iterations / 2


@pytest.mark.parametrize(
    ("make", "small", "large"),
    [
        (gallery.diffusion, (100, 100), (400, 400)),
        (gallery.diffusion, (20, 20, 20), (51, 51, 51)),
        (lambda shape: gallery.diffusion(shape, full=True), (16, 16, 16), (41, 41, 41)),
        (gallery.cloud, 4000, 64_000),
    ],
)
def test_sixteen_times_the_unknowns_take_at_most_half_again_the_steps(make, small, large, device):
    few, many = (solve(make(size), device).iterations for size in (small, large))
    assert many <= min(1.5 * few, 35)


@pytest.mark.parametrize("method", [kg.GMRES, kg.BiCGStab])
@pytest.mark.parametrize("peclet", [1, 30, 1e4])
def test_convection(peclet, method, device):
    result = solve(gallery.convection(32, peclet), device, method=method)
    assert result.iterations <= 25
    assert "l1_jacobi" in result.method


@pytest.mark.parametrize("seed", [0, 1, 4])
@pytest.mark.parametrize("per_row", [3, 6])
def test_a_dominant_matrix_that_is_not_elliptic_is_no_harder_than_for_jacobi(per_row, seed, device):
    A = dominant(20_000, "float64", hermitian=False, seed=seed, per_row=per_row)
    steps = [solve(A, device, M, kg.GMRES).iterations for M in (kg.AMG(), kg.Jacobi())]
    assert steps[0] <= steps[1]


def test_complex_hermitian_with_its_mode(device):
    A, mode = twisted((60, 60))
    assert solve(A, device, kg.AMG(mode)).iterations <= 25


def test_diagonal_matrix_is_smoothed_in_linear_memory(device):
    A = sp.diags_array(np.arange(1.0, 200_001)).tocsr()
    kg.AMG().build(A[:900][:, :900], device)
    tracemalloc.start()
    M = kg.AMG().build(A, device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 200_000
    assert M.levels == 1
    assert "coarsening ended at 200,000 rows" in M.notes[-1]
    assert solve(A, device).iterations == 1


def test_singular_and_negative_definite_chains(device):
    assert solve(neumann(2000), device, consistent=True).iterations <= 30
    assert solve(-tridiagonal(2000), device, method=kg.GMRES).iterations <= 30
    assert solve(-neumann(2000), device, consistent=True).iterations <= 30


def test_many_floating_parts(device):
    A = sp.block_diag([neumann(3 + k % 40) for k in range(900)], "csr")
    b = A @ random_values(A.shape[0], "float64")
    result = kg.CG(A, preconditioner=kg.AMG(), device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
    assert result.iterations <= 30


def test_singular_and_not_hermitian(device):
    A = tridiagonal(1500, -1.1, 2.1, -1.0)
    A[0, 0], A[-1, -1] = 1.0, 1.1
    b = A @ random_values(1500, "float64")
    result = kg.GMRES(A, preconditioner=kg.AMG(), device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8


@pytest.mark.parametrize("name", ["hub", "expander"])
def test_graphs_that_would_fill_in_stay_sparse(name, device):
    A = -abs(arrow(30_000) if name == "hub" else dominant(60_000, "float64", True, per_row=5))
    A = A - sp.diags_array(A.sum(axis=1) - 1e-3)
    M = kg.AMG().build(A, device)
    assert M.operator_complexity < 4
    assert any("unsmoothed" in note for note in M.notes) == (name == "expander")
    assert solve(A, device, M).iterations <= 60


def test_more_modes_than_small_aggregates_can_hold(device):
    x = np.linspace(0, 1, 3000)
    modes = np.column_stack([x**0, x, 2 * x - 1, x**2])
    assert solve(tridiagonal(3000), device, kg.AMG(modes)).iterations <= 30


@pytest.mark.parametrize("scale", [1e-170, -1.0, 1e170])
def test_scale_of_the_matrix_and_of_the_vector_do_not_matter(scale, device):
    A, r = gallery.diffusion((50, 50)), random_values(2500, "float64")
    M = kg.AMG().build(A, device)
    assert_close(M @ (scale * r) / scale, M @ r, 1e-5)
    assert_close(kg.AMG().build(scale * A, device) @ r * scale, M @ r, 1e-5)


@pytest.mark.parametrize("penalty", [1e20, 1e30, 1e100])
def test_boundary_conditions_by_penalty(penalty, device):
    A = gallery.neumann((60, 60)) + sp.diags_array(penalty * (np.arange(3600) < 60))
    assert solve(A, device).iterations <= 25


def test_precision_is_chosen_and_reported(device):
    easy = solve(gallery.diffusion((80, 80)), device)
    assert "precision='single'" in easy.method
    assert any("single precision" in note for note in easy.notes)
    assert (
        easy.iterations
        <= solve(gallery.diffusion((80, 80)), device, kg.AMG(precision="full")).iterations + 1
    )
    hard = kg.AMG().build(gallery.jumps((80, 80), contrast=1e10), device)
    assert any("full precision: the condition number" in note for note in hard.notes)


def test_small_aggregates_are_not_taken_for_a_large_condition_number(device):
    A = gallery.jumps((59, 59, 59), contrast=1e4)  # a coarse diagonal entry is near 1e-9
    chosen, full = solve(A, device), solve(A, device, kg.AMG(precision="full"))
    assert "precision='single'" in chosen.method
    assert chosen.iterations <= full.iterations + 1


def test_the_stated_condition_number_is_a_close_bound_from_below(device):
    A = gallery.jumps((40, 40), contrast=1e8)
    roots = sp.diags_array(A.diagonal() ** -0.5)
    spectrum = np.linalg.eigvalsh((roots @ A @ roots).toarray())
    exact = spectrum[-1] / spectrum[0]
    notes = kg.AMG(coarse_rows=50).build(A.astype(complex), device).notes
    (note,) = (n for n in notes if "condition" in n)
    assert exact / 30 <= float(note.split("above ")[1].split(",")[0]) <= exact


def test_gmres_loses_no_steps_to_a_single_precision_cycle(device):
    A, b = gallery.diffusion((150, 150)), np.ones(22_500)
    single, full = (
        kg.GMRES(A, preconditioner=kg.AMG(precision=name), device=device).solve(b)
        for name in ("single", "full")
    )
    assert single.iterations <= full.iterations + 1
    assert any("flexible" in note for note in single.notes)


@pytest.mark.parametrize("name", ["diffusion", "convection", "elasticity"])
def test_update_keeps_the_levels_and_follows_the_values(name, device):
    A, modes = {
        "diffusion": lambda: (gallery.diffusion((70, 70)), None),
        "convection": lambda: (gallery.convection(17), None),
        "elasticity": lambda: solid((12, 7, 7)),
    }[name]()
    n, method = A.shape[0], kg.GMRES if name == "convection" else kg.CG
    M, r = kg.AMG(modes).build(on(device, A)), random_values(n, "float64")
    text, before = repr(M), M @ r
    M.update(on(device, 2.0**200 * A))
    assert (M @ r * 2.0**200).tobytes() == before.tobytes()
    # A time step's matrix, for which the old cycle is poor.
    stepped = A + sp.diags_array(A.diagonal() * np.linspace(0, 3, n))
    M.update(A)
    stale = solve(stepped, device, M, method).iterations
    M.update(stepped)
    assert repr(M) == text
    fresh = solve(stepped, device, kg.AMG(modes), method).iterations
    assert solve(stepped, device, M, method).iterations <= fresh + 2 < stale


def test_set_up_repeats_bit_for_bit(device):
    A, r = gallery.cloud(40_000), random_values(40_000, "float64")
    assert len({(kg.AMG().build(A, device) @ r).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize(("stored", "kind"), [(False, "structural"), (True, "numerical")])
def test_zero_diagonal(stored, kind, device):
    A = gallery.poisson((40, 40))
    M, r = kg.AMG().build(A, device), np.ones(1600)
    before = M @ r
    A[777, 777] = 0
    if not stored:
        A.eliminate_zeros()
    with pytest.raises(kg.ZeroPivotError, match="AMG") as raised:
        kg.AMG().build(A, device)
    assert (raised.value.row, raised.value.kind) == (777, kind)
    with pytest.raises(kg.ZeroPivotError, match="row 777"):
        M.update(A)
    assert (M @ r).tobytes() == before.tobytes()


def test_repr_lists_the_levels(device):
    A = gallery.poisson((100, 100))
    M = kg.AMG().build(A, device)
    first, _, *rows = repr(M).replace(",", "").rstrip(">").splitlines()
    sizes = np.array([row.split() for row in rows], int)
    assert sizes[0].tolist() == [0, 10_000, A.nnz]
    assert len(sizes) == M.levels
    assert sizes[-1, 1] <= 500 < sizes[-2, 1]
    assert M.operator_complexity == pytest.approx(sizes[:, 2].sum() / A.nnz)
    assert first.endswith(f"{M.levels} levels operator complexity {M.operator_complexity:.2f}")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"smoother": "sor"}, "smoother must be one of"),
        ({"precision": "half"}, "precision must be one of"),
        ({"cycle": "F"}, "cycle must be one of"),
        ({"sweeps": 0}, "sweeps must be a whole number"),
        ({"strength": 1.5}, "strength must be from 0 to 1"),
        ({"coarse_rows": 10**6}, "coarse_rows must be at most 5000"),
        ({"block_size": 7}, "does not divide"),
        ({"near_nullspace": np.ones(99)}, r"near_nullspace has shape \(99,\)"),
        ({"near_nullspace": np.ones((3, 100))}, "a vector in each column"),
        ({"near_nullspace": np.full(100, np.nan)}, r"near_nullspace\[0\] is nan"),
        ({"near_nullspace": np.eye(100, 2) * [1, 0]}, "column 1 of near_nullspace is zero"),
        ({"near_nullspace": np.full(100, 1j)}, "near_nullspace is complex"),
        ({"near_nullspace": "rigid"}, "near_nullspace"),
    ],
)
def test_bad_options(options, cause, device):
    with pytest.raises(kg.InputError, match=cause):
        kg.AMG(**options).build(tridiagonal(100), device)


def test_options_keep_their_own_copy_of_the_modes(device):
    A, modes = gallery.poisson((40, 40)), on(device, np.ones(1600))
    options = kg.AMG(modes)
    modes[:] = 0
    assert np.asarray(options.near_nullspace).all()
    assert {options: 1}[options] == 1
    assert solve(A, device, options).iterations == solve(A, device).iterations


@pytest.mark.parametrize("dimensions", [2, 3])
def test_rigid_body_modes_keep_distances(dimensions, device):
    points = random_values((20, dimensions), "float64") + 1e6
    modes = kg.rigid_body_modes(on(device, points))
    assert type(modes) is type(on(device, points))
    assert np.linalg.matrix_rank(host(modes)) == modes.shape[1] == 3 * dimensions - 3
    moves = host(modes).reshape(20, dimensions, -1)
    assert abs(np.einsum("na,nak->nk", points - points[0], moves - moves[0])).max() < 1e-8
    with pytest.raises(kg.InputError, match="a node in each row"):
        kg.rigid_body_modes(points.T)
