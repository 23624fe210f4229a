"""Converged stays true where a few large rows fill ‖b‖: `norm` and `scaled_residual`."""

import json
import re
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import aslinearoperator, spsolve
from skfem.models import poisson

import krylovgpu as kg
from krylovgpu import experiments
from tests.hidden_rows import error, has_tripped, penalty_rows, scaled_residual, unit_rows
from tests.support import (
    METHODS,
    PRECONDITIONERS,
    arrow,
    dominant,
    host,
    is_single,
    neumann,
    on,
    random_values,
    residual,
    run_python,
    solve_quietly,
)

GENERAL = [kg.BiCGStab, kg.GMRES]
USUAL = {
    "none": None,
    "jacobi": kg.Jacobi(),
    "ilu0": kg.ILU0(ordering="natural"),
    "multicolor": kg.ILU0(ordering="multicolor"),
    "amg": kg.AMG(),
}


@pytest.mark.parametrize("penalty", [1e6, 1e14, 1e30])
def test_penalty_rows_with_every_method(method, preconditioner, penalty, device):
    if isinstance(preconditioner, kg.ILUT) and method in (kg.CG, kg.MINRES):
        preconditioner = kg.ILUT(drop_tol=0, fill_factor=100)  # only complete factors are Hermitian
    A, b, x = penalty_rows(30, penalty)
    result = method(A, preconditioner=preconditioner, device=device).solve(b)
    assert error(result.x, x) < 1e-5
    assert residual(A, result.x, b) <= 1e-8
    assert scaled_residual(A, result.x, b) <= (1.001e-8 if has_tripped(result) else 1e-5)
    assert len(result.history) == result.iterations + 1
    assert result.history[-1] == result.residual


@pytest.mark.parametrize("m", [30, 120])
@pytest.mark.parametrize(
    ("pose", "size"),
    [(penalty_rows, p) for p in (1e6, 1e10, 1e20, 1e30)] + [(unit_rows, k) for k in (1e-6, 1e-12)],
)
def test_unaided(pose, size, m, device):
    A, b, x = pose(m, size)
    result = kg.solve(A, b, device=device)
    assert result.converged
    assert error(result.x, x) < 1e-5
    assert has_tripped(result)
    assert result.scaled_residual <= 1e-8


def test_the_unscaled_norm_is_fooled(device):
    A, b, x = penalty_rows(30, 1e10)
    result = kg.solve(A, b, norm="unscaled", device=device)
    assert (result.converged, result.iterations, has_tripped(result)) == (True, 1, False)
    assert error(result.x, x) > 0.9
    assert result.scaled_residual == pytest.approx(scaled_residual(A, result.x, b))


def test_the_penalty_of_scikit_fem(device):
    basis = skfem.Basis(skfem.MeshTri().refined(5), skfem.ElementTriP1())
    A, b = poisson.laplace.assemble(basis), poisson.unit_load.assemble(basis)
    A, b = skfem.penalize(A, b, x=1 + basis.mesh.p[0], D=basis.get_dofs())
    assert error(kg.solve(A, b, device=device).x, spsolve(A.tocsc(), b)) < 1e-5


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("solver", GENERAL)
@pytest.mark.parametrize("coefficient", [1e-6, 1e-9, 1e-12])
def test_unit_rows_beside_small_coefficients(solver, name, coefficient, device):
    A, b, x = unit_rows(30, coefficient)
    assert error(solver(A, preconditioner=USUAL[name], device=device).solve(b).x, x) < 1e-5


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("solver", [*GENERAL, None])
def test_unit_rows_beside_steel_stagnate_soon_and_the_advice_works(solver, name, device):
    A, b, x = unit_rows(30, 2e11)
    M = USUAL[name] if solver or name != "none" else "auto"
    solve = partial(kg.solve, A, b, solver=solver, preconditioner=M, device=device)
    with pytest.warns(kg.ConvergenceWarning, match="x is as good as rounding allows") as caught:
        result = solve()
    advised = solve(norm=re.search('norm="(.*?)"', str(caught[0].message))[1])
    assert (result.status, advised.status) == ("stagnated", "converged")
    assert result.iterations <= 4 * advised.iterations
    assert error(result.x, x) < 1e-11
    assert error(advised.x, x) < 1e-5


@pytest.mark.parametrize("name", ["none", "ilu0", "multicolor", "amg"])
def test_every_value_type(method, name, dtype, device):
    """In single precision, a thousand times the tolerance would pass an x that is 90% wrong."""
    A, b, x = penalty_rows(30, 1e12)
    phase = 1 + 2j if np.dtype(dtype).kind == "c" else 1
    solver = method(A.astype(dtype), preconditioner=USUAL[name], device=device)
    result = solver.solve(on(device, (phase * b).astype(dtype)))
    assert result.x.dtype == dtype
    assert error(result.x, phase * x) < (2e-2 if is_single(dtype) else 1e-5)


@pytest.mark.parametrize("name", USUAL)
def test_each_column_has_its_own_guard(method, name, device):
    A, b, x = penalty_rows(30, 1e7)
    harmless = (b == 0).astype(float)
    block = np.column_stack([b, harmless, 0 * b, -3 * b, harmless[::-1] + b])
    solver = method(A, preconditioner=USUAL[name], device=device)
    result = solver.solve(block)
    assert [has_tripped(column) for column in result.columns] == [True, False, False, True, True]
    for column, exact in zip(result.columns, spsolve(A.tocsc(), block).T, strict=True):
        assert np.linalg.norm(column.x - exact) <= 1e-5 * np.linalg.norm(exact)
    assert result.scaled_residual == max(column.scaled_residual for column in result.columns)
    assert error(solver.solve(b).x, x) < 1e-5


@pytest.mark.parametrize("first_round", [65, 75, 85])
def test_the_guard_stays_tripped_through_the_rounds_of_an_unaided_solve(first_round, device):
    """The second round starts from an x that would pass the guard."""
    A, b, x = penalty_rows(30, 1e12)
    result = kg.solve(A, np.column_stack([b, b == 0]), maxiter=3 * first_round, device=device)
    assert [has_tripped(column) for column in result.columns] == [True, False]
    assert scaled_residual(A, result.x[:, 0], b) <= 1e-8
    assert error(result.x[:, 0], x) < 1e-5


def test_a_limit_that_cuts_the_cure_short_is_a_failure(device):
    A, b, _ = penalty_rows(30, 1e12)
    with pytest.warns(kg.ConvergenceWarning, match="max_iterations .* and a scaled one of"):
        result = kg.CG(A, maxiter=10, device=device).solve(b)
    assert (result.iterations, result.residual < 1e-8) == (10, True)


def test_a_callback_sees_and_stops_the_cure(method, device):
    A, b, _ = penalty_rows(30, 1e12)
    seen = []
    result = method(A, preconditioner=kg.Jacobi(), device=device).solve(
        b, callback=lambda step: seen.append(step.x) or step.iteration == 9
    )
    assert (result.status, len(seen)) == ("stopped", 9)
    np.testing.assert_allclose(seen[-1], result.x)


def test_the_scales_follow_an_update(method, device):
    A, b, x = penalty_rows(30, 1e12)
    solver = method(penalty_rows(30, 1.0)[0], device=device)
    assert not has_tripped(solver.solve(b))
    for factor in (1, 1e9):
        solver.update(A * factor)
        assert error(solver.solve(b * factor).x, x) < 1e-5


@pytest.mark.parametrize(("of_A", "of_b"), [(1, 1e-170), (1, 1e170), (1e-200, 1), (1e200, 1e200)])
def test_the_size_of_the_system_does_not_matter(of_A, of_b, device):
    A, b, x = penalty_rows(30, 1e12)
    result = kg.GMRES(A * of_A, preconditioner=kg.Jacobi(), device=device).solve(b * of_b)
    assert error(result.x / (of_b / of_A), x) < 1e-5


@pytest.mark.parametrize("norm", ["guarded", "scaled"])
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_an_x_that_is_out_of_range_is_a_failure(size, norm, method, device):
    A, b, _ = penalty_rows(6, 1e12)
    solver = method(A * size, norm=norm, maxiter=50, device=device)
    assert not solve_quietly(solver, b / size).converged


LAYOUTS = {
    "small": lambda: dominant(150, "float64", True),
    "a grid": lambda: kg.gallery.diffusion((190, 190)),
    "scattered": lambda: dominant(40_000, "float64", True),
    "a long row": lambda: arrow(5000),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_scaled_residual_is_as_defined(layout, dtype, device):
    A = LAYOUTS[layout]()
    n = A.shape[0]
    scales = 10 ** np.random.default_rng(0).uniform(-6, 6, n) * (np.arange(n) != 7)  # an empty row
    A = sp.csr_array(sp.diags_array(scales * random_values(n, dtype)) @ A).astype(dtype)
    x = random_values(n, dtype, seed=1)
    exact = A.astype(np.result_type(dtype, float)) @ x
    solver = kg.GMRES(A, norm="unscaled", maxiter=0, rtol=0, device=device)
    rough = solve_quietly(solver, exact.astype(dtype), x0=1.01 * x)
    assert rough.scaled_residual == pytest.approx(0.01, rel=1e-3)
    # Rounding errors count as zero, in large rows too, but a small error in one row does not.
    b = exact.astype(dtype)
    assert solve_quietly(solver, b, x0=x).scaled_residual == 0
    b[11] += 100 * np.finfo(dtype).eps * (abs(A) @ abs(x))[11]
    one_row = np.where(np.arange(n) == 11, b, exact)
    found = solve_quietly(solver, b, x0=x).scaled_residual
    assert found == pytest.approx(scaled_residual(A, x, one_row), rel=0.05)


def test_a_guard_that_does_not_trip_changes_nothing(method, preconditioner, device):
    if isinstance(preconditioner, kg.ILUT) and method in (kg.CG, kg.MINRES):
        preconditioner = None
    A, b = kg.gallery.jumps((16, 16), 1e2, width=4), random_values(256, "float64")
    solver = method(A, preconditioner=preconditioner, maxiter=200, device=device)
    guarded, unscaled = (solve_quietly(solver, b, norm=norm) for norm in ("guarded", "unscaled"))
    assert guarded.x.tobytes() == unscaled.x.tobytes()
    assert (guarded.notes, guarded.iterations) == (unscaled.notes, unscaled.iterations)


@pytest.mark.parametrize(("excess", "trips"), [(900, False), (1100, True)])
def test_the_guard_trips_at_a_thousand_times_the_tolerance(excess, trips, device):
    A, b = np.diag([1e12, 1.0]), np.array([1e12, 1.0])
    result = kg.CG(A, device=device).solve(b, x0=[1, 1 + excess * 1e-8 * 2**0.5])
    assert (has_tripped(result), result.iterations) == (trips, int(trips))


def test_even_rows_take_the_same_steps_in_the_scaled_norm(method, device):
    A, b = kg.gallery.poisson((30, 30)), np.ones(900)
    solver = method(A, preconditioner=kg.Jacobi(), norm="scaled", device=device)
    assert solver.solve(b).iterations == solver.solve(b, norm="unscaled").iterations


def test_atol_sets_the_scaled_tolerance_too(device):
    A, b, _ = penalty_rows(30, 1e12)
    result = kg.CG(A, rtol=0, atol=1e-6 * np.linalg.norm(b), device=device).solve(b)
    assert 1e-8 < scaled_residual(A, result.x, b) <= 1e-6


@pytest.mark.parametrize("norm", ["guarded", "scaled"])
def test_a_null_space_with_rows_of_all_sizes(method, norm, device):
    # With 1e9, the rounding of b leaves a scaled residual of just about the tolerance.
    weights = np.where(np.arange(59) < 5, 1e8, 1.0)
    difference = sp.eye_array(59, 60) - sp.eye_array(59, 60, k=1)
    A = sp.csr_array(difference.T @ sp.diags_array(weights) @ difference)
    x = np.sin(np.arange(60.0))
    x -= x.mean()
    options = {"preconditioner": kg.Jacobi(), "nullspace": "constant", "device": device}
    solver = method(A, norm=norm, **options)
    assert error(solver.solve(A @ x).x, x) < 1e-4
    assert solve_quietly(solver, A @ x + 1e4).status == "inconsistent"


def test_an_x_that_has_blown_up_does_not_pass_as_rounding(method, device):
    A, b = neumann(40), np.eye(40)[0]
    solver = method(A, norm="scaled", maxiter=200, device=device)
    assert not solve_quietly(solver, b, x0=np.full(40, 1e17)).converged


def test_an_operator_has_no_rows_to_look_at():
    A, b, _ = penalty_rows(30, 1e10)
    solver = kg.CG(aslinearoperator(A))
    result = solver.solve(np.column_stack([b, b]))
    assert (result.scaled_residual, result.iterations, result.converged) == (None, 1, True)
    for refused in (
        lambda: solver.solve(b, norm="scaled"),
        lambda: kg.solve(aslinearoperator(A), b, norm="scaled"),
    ):
        with pytest.raises(kg.InputError, match="needs the entries of A"):
            refused()


def test_an_unknown_norm_is_refused():
    with pytest.raises(kg.InputError, match="norm must be one of 'guarded', 'scaled', 'unscaled'"):
        kg.solve(np.eye(2), np.ones(2), norm=2)


def test_a_time_loop_that_would_stand_still_says_so_and_the_advice_works(device):
    A = (sp.eye_array(900) + 0.01 * kg.gallery.neumann((30, 30))).astype("f4")
    u = (300 + 10 * np.cos(np.pi * (np.arange(900) // 30 + 0.5) / 30)).astype("f4")
    exact = spsolve(A.astype(float).tocsc(), u.astype(float))
    for solve in (kg.CG(A, device=device).solve, partial(kg.solve, A, device=device)):
        result = solve(u, x0=u)
        (note,) = [note for note in result.notes if "x0 already met the tolerance" in note]
        assert (result.iterations, result.x.tobytes()) == (0, u.tobytes())
        limit = float(re.search(r"tighten rtol to below (\S+),", note)[1])
        assert error(solve(u, x0=u, rtol=limit / 10).x, exact) < error(u, exact) / 10
        assert error(u + solve((u - A.astype(float) @ u).astype("f4")).x, exact) < 1e-7
    assert "tighten atol" in kg.CG(A, atol=10, device=device).solve(u, x0=u).notes[-1]


def test_uneven_rows_are_named_in_a_failure_and_the_advice_works(device):
    A, b, x = unit_rows(30, 1e5)
    solver = kg.GMRES(A, preconditioner=kg.Jacobi(), maxiter=600, device=device)
    with pytest.warns(kg.ConvergenceWarning, match='pass norm="scaled"'):
        solver.solve(b)
    assert error(solver.solve(b, norm="scaled").x, x) < 1e-5


def test_whatever_says_converged_is_right(device):
    outcomes = [says_converged_rightly(seed, device) for seed in range(200)]
    assert sum(outcomes) >= 180  # AMG, or no preconditioner, may fail on such rows, and says so


def says_converged_rightly(seed, device):
    rng, n = np.random.default_rng(seed), 60
    name, norm = rng.choice([*METHODS, "auto"]), str(rng.choice(["guarded", "scaled"]))
    M = rng.choice(["none", "jacobi", "ilu0", "ilu0-multicolor-single", "block_jacobi", "amg"])
    dtype, penalises = rng.choice(["float32", "float64", "complex128"]), rng.random() < 0.5
    penalises |= name in ("CG", "MINRES")
    A = dominant(n, dtype, penalises, seed)
    A = A + sp.diags_array(A.diagonal())  # with its rows scaled, it is then well conditioned
    if penalises:
        A = A + sp.diags_array(10 ** rng.uniform(0, 30, n) * (rng.random(n) < rng.random()))
    else:
        A = sp.diags_array(10 ** rng.uniform(-15, 15, n)) @ A
    A = sp.csr_array(A).astype(dtype)
    b = A @ random_values(n, dtype, seed)
    scales = abs(A).max(axis=1).toarray().reshape(n, 1).astype(float)
    exact = np.linalg.solve(A.toarray() / scales, b / scales[:, 0])

    fixed = (
        {} if name == "auto" else {"solver": METHODS[name], "preconditioner": PRECONDITIONERS[M]}
    )
    result = solve_quietly(kg, A, b, norm=norm, device=device, **fixed)
    if result.converged:
        tolerance = (1e-4 if is_single(dtype) else 1e-8) * (1000 if norm == "guarded" else 1)
        assert result.scaled_residual <= tolerance, seed
        bound = 3 * max(result.scaled_residual, 10 * np.finfo(dtype).eps)
        assert error(host(result.x), exact) < bound, seed
    return result.converged


def test_in_a_config(tmp_path):
    A, b, _ = penalty_rows(30, 1e10)
    sp.save_npz(tmp_path / "A.npz", A)
    np.save(tmp_path / "b.npy", b)
    (tmp_path / "config.yaml").write_text(
        "problems: {file: A.npz, rhs: b.npy}\nrepeats: 1\npreconditioners: jacobi\n"
        "norm: unscaled\nsolvers: [cg, {type: auto, norm: [guarded, Scaled]}]\n"
    )
    experiments.run(tmp_path / "config.yaml", tmp_path / "out", progress=False)
    fooled, *others = experiments.load(tmp_path / "out").runs
    assert (fooled.iterations, fooled.scaled_residual > 0.1) == (1, True)
    assert [run.converged and run.scaled_residual <= 1e-8 for run in others] == [True, True]


@pytest.mark.parametrize(("flags", "is_right"), [([], True), (["--norm", "unscaled"], False)])
def test_on_the_command_line(flags, is_right, tmp_path):
    A, b, x = penalty_rows(30, 1e10)
    sp.save_npz(tmp_path / "A.npz", A)
    np.save(tmp_path / "b.npy", b)
    files = [tmp_path / "A.npz", "--rhs", tmp_path / "b.npy", "--output", tmp_path / "x.npy"]
    done = run_python("-m", "krylovgpu", "solve", *files, "--json", *flags)
    assert (json.loads(done.stdout)["scaled_residual"] <= 1e-8) == is_right
    assert (error(np.load(tmp_path / "x.npy"), x) < 1e-5) == is_right


@pytest.mark.parametrize("cut", [sp.tril, sp.triu])
def test_one_stored_triangle_is_solved_as_given_with_a_note(cut, device):
    whole, b = kg.gallery.poisson((40, 40)), np.ones(1600)
    A = sp.csr_array(cut(whole))
    result = kg.solve(A, b, device=device)
    (note,) = [note for note in result.notes if "triangular" in note]
    assert note.startswith(f"A is {'lower' if cut is sp.tril else 'upper'} triangular")
    assert error(result.x, kg.TriangularPlan(A, lower=cut is sp.tril).solve(b)) < 1e-7
    mended = eval(re.search(r"pass (.*?);", note)[1], {"A": A, "diags": sp.diags})
    assert abs(mended - whole).max() == 0
    assert not any("triangular" in note for note in kg.solve(whole + A, b, device=device).notes)
