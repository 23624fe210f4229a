"""`kg.solve`: its choices, its fallback sequence and its account of both."""

import re
import time
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pyamg.gallery import load_example
from scipy.sparse.linalg import LinearOperator, splu

import krylovgpu as kg
from benchmarks.unaided import real_systems
from krylovgpu import backends, gallery
from krylovgpu.auto import cost
from krylovgpu.backends.arrays import Csr
from krylovgpu.sparse.dissection import estimate_fill
from tests.auto.support import candidates, rescaled, shuffled, stokes
from tests.solvers.test_properties import spectrum_matrix
from tests.support import (
    assert_close,
    dominant,
    is_single,
    neumann,
    on,
    random_values,
    residual,
    tridiagonal,
)

COMPLETE = "GMRES(restart=30) + LU"
MASS = tridiagonal(80, 1, 4, 1)
# It defeats Jacobi and ILU0: central differences, with almost no diffusion.
WINDY = sp.csr_array(sp.kronsum(tridiagonal(20, -1001, 2, 999), tridiagonal(20, -501, 2, 499)))
# How to make each, and how the method that solves it on the CPU begins.
SYSTEMS = {
    "small diffusion": (lambda: gallery.diffusion((20, 20)), "CG + Jacobi"),
    "large diffusion": (lambda: gallery.diffusion((100, 100)), "CG + AMG"),
    "as many rows in a cube": (lambda: gallery.diffusion((22, 22, 22)), "CG + Jacobi"),
    "negative definite": (lambda: -gallery.diffusion((100, 100)), "CG + AMG"),
    "mass": (lambda: sp.kron(MASS, MASS), "CG + Jacobi"),
    "short time step": (lambda: gallery.poisson((80, 80)) + sp.eye_array(6400), "CG + Jacobi"),
    "badly scaled": (lambda: rescaled(gallery.poisson((20, 20)), 5, hermitian=True), "CG + Jacobi"),
    "pure Neumann": (lambda: gallery.neumann((100, 100)), "CG + AMG"),
    "chain": (lambda: gallery.poisson(6000), "CG + IC0"),
    "convection": (lambda: sp.kronsum(*[tridiagonal(80, -2, 3, -1)] * 2), "BiCGStab + ILU0"),
    "wide convection": (lambda: sp.kronsum(*[tridiagonal(350, -2, 3, -1)] * 2), "BiCGStab + AMG"),
    "recirculation": (lambda: load_example("recirc_flow")["A"], "BiCGStab + ILU0"),
    "strong wind": (lambda: WINDY, COMPLETE),
    "Helmholtz": (lambda: gallery.helmholtz((30, 30), damping=0).real, COMPLETE),
    "saddle point": (lambda: stokes(12), COMPLETE),
    "shuffled": (lambda: rescaled(shuffled(gallery.convection(8)), 5), COMPLETE),
    "large shuffled": (lambda: shuffled(gallery.convection(22)), "BiCGStab + ILU0"),
}
pytestmark = pytest.mark.usefixtures("cpu_speeds")


def image(A):
    return A @ random_values(A.shape[0], "float64")


def failing(A, b, *arguments, **keywords):
    with pytest.warns(kg.ConvergenceWarning) as caught:
        result = kg.solve(A, b, *arguments, **keywords)
    assert [warning.filename for warning in caught] == [__file__]
    return result


def test_every_real_system_is_solved_with_no_options(test_data, device, monkeypatch):
    monkeypatch.undo()
    solved = [
        name
        for name, A, b in real_systems(test_data / "matrices")
        if residual(A, kg.solve(on(device, A), on(device, b)).x, b) <= 1e-8
    ]
    assert len(solved) == 34


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_method_suits_the_matrix_and_can_be_written_out(name, device):
    make, expected = SYSTEMS[name]
    A = sp.csr_array(make())
    b = image(A)
    result = kg.solve(A, b, device=device)
    assert residual(A, result.x, b) <= 1e-8
    assert result.method.startswith(expected)
    assert result.method in candidates(result)[-1]

    method, M = result.method.split(" + ")
    solver = re.sub(r"(\w+)\((.*)\)", r"partial(\1, \2)", method)
    solver, M = (eval(text, vars(kg) | {"partial": partial}) for text in (solver, M))
    direct = solver(A, preconditioner=M, device=device).solve(b)
    assert (direct.converged, direct.method) == (True, result.method)
    assert eval(repr(result.choice), vars(kg)) == result.choice
    again = result.choice.build(A).solve(b)
    assert (again.converged, again.method) == (True, result.method)
    assert len(candidates(result)) > 1 or again.x.tobytes() == result.x.tobytes()


def test_the_account_covers_every_candidate(device):
    b, steps = image(WINDY), []
    began = time.perf_counter()
    result = kg.solve(WINDY, b, device=device, callback=lambda step: steps.append(step.iteration))
    assert 0 < result.solve_seconds < result.setup_seconds + result.solve_seconds
    assert result.setup_seconds + result.solve_seconds <= time.perf_counter() - began
    counts = [int(re.search(r"after (\d+) steps", note)[1]) for note in candidates(result)]
    assert len(counts) > 1
    assert steps == list(range(1, sum(counts) + 1))
    assert len(result.history) - 1 == result.iterations == sum(counts)
    assert (result.history[0], result.history[-1]) == (1, result.residual)
    assert result.x.tobytes() == kg.solve(WINDY, b, device=device).x.tobytes()


def test_a_candidate_goes_on_from_the_best_x_so_far(device):
    A, iterates = gallery.poisson(1500), []
    watched = {"device": device, "callback": lambda step: iterates.append(step.x)}
    result = kg.solve(A, image(A), maxiter=300, **watched)
    assert len(candidates(result)) == 2
    handed_over = iterates[int(re.search(r"after (\d+) steps", candidates(result)[0])[1]) - 1]
    second = result.choice.build(A).solve(image(A), handed_over)
    assert result.x.tobytes() == second.x.tobytes()


def test_columns_fall_back_only_as_far_as_they_need(device):
    A = sp.block_diag([WINDY, sp.eye_array(5)], format="csr")
    B = np.column_stack([image(A), np.zeros(405), np.arange(405) == 404])
    result = kg.solve(on(device, A), on(device, B))
    assert type(result.x) is type(on(device, B))
    assert_close(result.x, np.linalg.solve(A.toarray(), B), 1e-6)
    assert [column.iterations for column in result.columns] == [result.iterations, 0, 1]
    assert ["LU()" in column.method for column in result.columns] == [True, False, False]
    assert result.choice.preconditioner == kg.LU() != result.columns[2].choice.preconditioner


@pytest.mark.parametrize("kind", ["definite", "indefinite", "general"])
@pytest.mark.parametrize("form", ["dense", "operator"])
def test_dense_matrices_and_operators_of_every_type(kind, form, dtype, device):
    A, b = spectrum_matrix(20, dtype, kind, 1, seed=0), random_values(20, dtype)
    given = on(device, A.toarray())
    if form == "operator":
        given = LinearOperator(A.shape, given.__matmul__, dtype=dtype)
    result = kg.solve(given, b, device=device)
    assert residual(A, result.x, b) <= (1e-4 if is_single(dtype) else 1e-8)
    assert result.x.dtype == dtype
    if form == "operator":
        assert result.method.startswith({"definite": "CG", "indefinite": "MINRES"}.get(kind, "GM"))


def test_where_fill_is_unaffordable_cheap_methods_go_on(device, monkeypatch):
    monkeypatch.setattr(cost, "MOST_HOST_ENTRIES", 1000)
    signs = sp.diags_array(np.resize([1.0, 1, -1], 6400))
    A = rescaled(2.3 * signs + 0.5 * (gallery.poisson((80, 80)) - 4 * sp.eye_array(6400)), 2, True)
    b = random_values(A.shape[0], "float64")
    result = kg.solve(A, b, device=device)
    assert residual(A, result.x, b) <= 1e-8
    assert "LU" not in " ".join(candidates(result))
    singular = sp.block_diag([shuffled(gallery.convection(18)), np.ones((2, 2))])
    result = failing(singular, random_values(5834, "float64"), device=device)
    assert any(note.startswith("left out ILUT") for note in result.notes)


@pytest.mark.parametrize("shape", [(150, 150), (20, 20, 20), (60, 60, 3)])
def test_the_estimate_of_complete_factors_is_near_superlus(shape):
    A = gallery.diffusion(shape)
    estimate = estimate_fill(backends.get("cpu"), Csr(A.indptr, A.indices, A.data))
    lu = splu(A.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    assert 0.5 < estimate.entries / lu.nnz < 2


@pytest.mark.parametrize(
    ("fixed", "method"),
    [
        ({"solver": "BiCGStab"}, "BiCGStab + Jacobi()"),
        ({"solver": kg.MINRES}, "MINRES + Jacobi()"),
        ({"solver": partial(kg.GMRES, restart=50)}, "GMRES(restart=50) + Jacobi()"),
        ({"preconditioner": None}, "CG"),
        ({"preconditioner": "ilut"}, "GMRES(restart=30) + ILUT()"),
        ({"preconditioner": kg.Tridiagonal()}, "CG + Tridiagonal()"),
        ({"solver": "gmres", "preconditioner": "none"}, "GMRES(restart=30)"),
    ],
)
def test_the_solver_and_the_preconditioner_can_be_fixed(fixed, method, device):
    A = dominant(50, "float64", hermitian=True)
    result = kg.solve(A, image(A), device=device, **fixed)
    assert result.method == method
    assert residual(A, result.x, image(A)) <= 1e-8


def test_a_fixed_preconditioner_gets_the_blocks_of_a_bsr_matrix(device):
    A = sp.bsr_array(gallery.poisson((30, 30)), blocksize=(10, 10))
    result = kg.solve(A, image(A), preconditioner=kg.BlockJacobi(), device=device)
    assert result.method == "CG + BlockJacobi(block_size=10)"


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_atol_falls_back_like_the_same_rtol_at_any_scale(scale, device):
    A = gallery.poisson(1500)
    b = random_values(1500, "float64")
    atol = 1e-8 * np.linalg.norm(b) * scale
    result = kg.solve(A, b * scale, rtol=0, atol=atol, device=device)
    assert candidates(result) == candidates(kg.solve(A, b, device=device))


def test_what_is_fixed_stays_fixed_on_failure(device):
    assert failing(np.diag([1.0, -1]), [1, 1], solver="cg", device=device).status == "indefinite"
    result = kg.solve(WINDY, image(WINDY), solver="bicgstab", device=device)
    assert [note.split()[2] for note in candidates(result)] == ["BiCGStab"] * len(
        candidates(result)
    )
    with pytest.raises(kg.ZeroPivotError):
        kg.solve([[0, 1], [1, 0]], [1, 1], preconditioner=kg.ILU0(), device=device)


def test_a_constant_null_space_is_found(device):
    A, b = neumann(10), np.eye(10)[0]
    result = failing(A, b, device=device)
    assert result.status == "inconsistent"
    assert_close(result.x, np.linalg.pinv(A.toarray()) @ b, 1e-7)
    assert kg.solve(A + 1e-6 * sp.eye_array(10), b, device=device).converged


def test_a_given_null_space_is_used_and_checked(device):
    A, b = sp.block_diag([neumann(10)] * 2), random_values(20, "float64")
    result = failing(A, b, nullspace=np.kron(np.eye(2), np.ones((10, 1))), device=device)
    assert (result.status, len(candidates(result))) == ("inconsistent", 1)
    assert_close(result.x, np.linalg.pinv(A.toarray()) @ b, 1e-7)
    with pytest.raises(kg.InputError, match="null space"):
        kg.solve(A, b, nullspace=b, device=device)


@pytest.mark.parametrize(
    "A",
    [
        rescaled(gallery.neumann((15, 15)), 1),
        rescaled(gallery.neumann((15, 15)), 1, hermitian=True),
        sp.block_diag([gallery.convection(6), np.array([[1, 2], [0, 0]])]),
        sp.csr_array((3, 3)),
    ],
    ids=["general", "Hermitian", "an empty row alone", "zero"],
)
def test_a_system_with_no_solution_fails_by_name_in_bounded_steps(A, device):
    b, x0 = 1 + random_values((2, A.shape[0]), "float64")
    result = failing(A, b, x0, device=device)
    assert result.status in ("stagnated", "breakdown", "indefinite", "diverged", "non_finite")
    assert result.residual == pytest.approx(residual(A, result.x, b), rel=0.05)
    assert result.residual <= residual(A, x0, b) * (1 + 1e-12)
    assert result.iterations <= max(1000, 10 * A.shape[0])
    assert abs(result.x).max() < 1e14  # complete factors of a singular matrix give more


def test_an_unreachable_tolerance_tries_no_more(device):
    b = (1 + np.sin(np.arange(400))).astype("float32")
    result = failing(tridiagonal(400).astype("float32"), b, rtol=1e-6, device=device)
    assert result.status == "stagnated"
    assert "level of rounding" in " ".join(result.notes)
    assert "LU" not in " ".join(result.notes)


def test_maxiter_and_callbacks_end_the_whole_solve(device):
    A, b = gallery.diffusion((40, 40)), np.ones(1600)
    limited = failing(A, b, maxiter=7, device=device)
    stopped = kg.solve(A, b, callback=lambda step: step.iteration == 7, device=device)
    assert (limited.status, stopped.status) == ("max_iterations", "stopped")
    assert limited.iterations == stopped.iterations == 7
    assert np.array_equal(limited.x, stopped.x)
    assert limited.residual == pytest.approx(residual(A, limited.x, b))
    assert limited.residual > 1  # the last iterate, though CG's residual has risen
    assert failing(A, b, maxiter=0, device=device).iterations == 0


def test_edges(device):
    assert kg.solve(np.zeros((0, 0)), np.zeros(0), device=device).converged
    assert kg.solve([[4]], [[2]], device=device).x.tolist() == [[0.5]]
    assert kg.solve(WINDY, np.zeros(400), np.ones(400), device=device).x.tolist() == [0] * 400
    for size in (1e-170, 1e170, 1j):
        b = size * image(WINDY)
        assert residual(WINDY, kg.solve(WINDY, b, device=device).x, b) <= 1e-8


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"solver": "sor"}, "solver must be one of 'auto', 'cg'"),
        ({"solver": np.linalg.solve}, "solver must be a class"),
        ({"solver": partial(kg.GMRES, rtol=0.1)}, "give rtol to kg.solve itself"),
        ({"solver": "cg"}, "Hermitian"),
        ({"preconditioner": kg.IC0()}, "Hermitian"),
        ({"preconditioner": "ilu"}, "preconditioner must be one of"),
        ({"preconditioner": kg.ILU0}, "not a class"),
        ({"maxiter": -1}, "maxiter"),
        ({"b": [1, np.nan]}, r"b\[1\]"),
        ({"x0": [1, 2, 3]}, "x0 has shape"),
        ({"callback": 3}, "callback"),
        ({"A": [[1, np.inf], [0, 1]]}, r"A\[0, 1\]"),
    ],
)
def test_bad_input_is_named(bad, message):
    with pytest.raises(kg.InputError, match=message):
        kg.solve(**{"A": [[2, 1], [0, 2]], "b": [1, 1], **bad})


@pytest.mark.filterwarnings("ignore::krylovgpu.ConvergenceWarning")
@settings(max_examples=50)
@given(
    n=st.integers(1, 24),
    kind=st.sampled_from(["definite", "indefinite", "singular", "general", "sparse"]),
    complex_values=st.booleans(),
    decades=st.integers(0, 6),
    seed=st.integers(0, 1000),
)
def test_whatever_is_well_conditioned_is_solved(device, n, kind, complex_values, decades, seed):
    A = spectrum_matrix(n, "complex128" if complex_values else "float64", kind, decades, seed)
    b = random_values(n, A.dtype, seed + 2)
    result = kg.solve(A, b, device=device)
    assert np.isfinite(result.x).all()
    assert len(result.history) == result.iterations + 1
    if np.linalg.cond(A.toarray()) < 2e6:
        assert result.converged
        assert residual(A, result.x, b) <= 1.1e-8


def test_complete_factors_that_are_asked_for_are_never_left_out(device, monkeypatch):
    monkeypatch.setattr(cost, "MOST_HOST_ENTRIES", 0)
    result = kg.solve(gallery.poisson((80, 80)), np.ones(6400), preconditioner="lu", device=device)
    assert (result.converged, result.method) == (True, COMPLETE + "()")


def test_a_dense_matrix_gets_complete_factors(device):
    A = random_values((700, 700), "float64")
    assert kg.solve(A, image(A), device=device).method.startswith(COMPLETE)


def test_damping_in_the_medium_makes_cheap_methods_enough():
    def solved(damping):
        A = gallery.helmholtz((150, 150), damping=damping)
        return kg.solve(A, random_values(A.shape[0], "float64"), device="cpu")

    damped, ringing = solved(0.5), solved(0.01)
    assert (len(candidates(damped)), len(candidates(ringing))) == (1, 1)
    assert "ILU0" in damped.method
    assert damped.iterations < 100
    assert "+ LU" in ringing.method
