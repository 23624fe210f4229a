"""CPR, AMS and the shifted Laplacian, against their definitions and under refinement."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.preconditioners.coupled.systems import maxwell, reservoir, steps, waves
from tests.support import assert_close, on, random_values


def test_cpr_solves_for_the_pressure_and_then_corrects(device):
    A, options = reservoir(6, 3, pressure=1), kg.CPR(3, 1, preconditioners=[kg.LU(), kg.Jacobi()])
    J, r = A.toarray(), random_values(108, "float64")
    decoupling = np.linalg.inv(J * np.kron(np.eye(36), np.ones((3, 3))))
    x = np.zeros(108)
    x[1::3] = np.linalg.solve((decoupling @ J)[1::3, 1::3], (decoupling @ r)[1::3])
    assert_close(options.build(A, device) @ r, x + decoupling @ (r - J @ x), 1e-9)


@pytest.mark.parametrize(("phases", "pressure"), [(2, 0), (2, 1), (3, 0), (4, 2)])
def test_cpr_stays_nearly_level_under_refinement(phases, pressure, device):
    few, many = (
        steps(kg.GMRES, reservoir(m, phases, pressure), kg.CPR(phases, pressure), device)
        for m in (40, 120)
    )
    assert many <= min(1.4 * few + 2, 25)


def test_cpr_takes_the_blocks_of_bsr_and_equations_in_any_order_and_units(device):
    A = reservoir(40)
    mixed = sp.csr_array(sp.kron(sp.eye_array(1600), [[0, 1e3], [1, 0]]) @ A)
    b, usual = mixed @ random_values(3200, "float64"), steps(kg.GMRES, A, kg.CPR(2), device)
    solver = kg.GMRES(mixed.tobsr((2, 2)), preconditioner=kg.CPR(), device=device)
    assert solver.solve(b).iterations <= usual + 4


@pytest.mark.parametrize(
    ("A", "options", "cause"),
    [
        (kg.gallery.poisson((30, 30)), {}, "found no cells"),
        (reservoir(5), {"block_size": 3}, "does not divide"),
        (reservoir(5), {"block_size": 1}, "2 or more"),
        (reservoir(5), {"block_size": 2, "pressure": 2}, "pressure must be at most 1"),
        (reservoir(30), {"block_size": 2, "pressure": 1}, "pressure=0"),
        (reservoir(30, 3), {"block_size": 2}, "block_size=3"),
        (reservoir(5), {"preconditioners": [kg.AMG()]}, "one for each of: the pressure"),
    ],
)
def test_wrong_hints_for_cpr(A, options, cause, device):
    with pytest.raises(kg.InputError, match=cause):
        kg.CPR(**options).build(A, device)


def test_cpr_refuses_a_method_that_needs_symmetry(device):
    with pytest.raises(kg.InputError, match="Use GMRES"):
        kg.CG(kg.gallery.elasticity((3, 3, 3)), preconditioner=kg.CPR(3), device=device)


COEFFICIENTS = {
    "even": {},
    "weak mass": {"beta": (1e-6, 1e-6)},
    "strong mass": {"beta": (1e5, 1e5)},
    "conductor": {"beta": (1e4, 1e-4)},
    "conductor in a vacuum": {"beta": (1, 0)},
    "iron": {"alpha": (1e-4, 1)},
    "no mass": {"beta": (0, 0)},
}


@pytest.mark.parametrize("name", COEFFICIENTS)
def test_ams_stays_nearly_level_under_refinement(name, device):
    meshes = (maxwell(m, **COEFFICIENTS[name]).inner() for m in (8, 20))
    few, many = (steps(kg.CG, each.A, each.options(), device) for each in meshes)
    assert many <= min(few + 6, 18)


@pytest.mark.parametrize("boundary", ["natural", "unit rows", "no boundary nodes", "any order"])
def test_ams_takes_the_boundary_as_users_have_it(boundary, device):
    edges = maxwell(12)
    if boundary == "unit rows":
        is_fixed = 1.0 * np.isin(np.arange(edges.A.shape[0]), edges.boundary)
        free = sp.diags_array(1 - is_fixed)
        edges = edges._replace(A=sp.csr_array(free @ edges.A @ free + sp.diags_array(is_fixed)))
    elif boundary == "no boundary nodes":
        edges, is_inside = edges.inner(), abs(edges.coordinates).max(axis=1) < 1
        edges = edges._replace(
            gradient=edges.gradient[:, is_inside], coordinates=edges.coordinates[is_inside]
        )
    elif boundary == "any order":
        order = np.random.default_rng(0).permutation(edges.A.shape[0])
        edges = edges._replace(A=edges.A[order][:, order], gradient=edges.gradient[order].tocoo())
    options = kg.AMS(on(device, edges.gradient), on(device, edges.coordinates))
    assert steps(kg.CG, edges.A, options, device) <= 18


def test_ams_in_two_dimensions_and_with_a_complex_coefficient(device):
    plane, harmonic = maxwell(48, dimensions=2).inner(), maxwell(12, beta=(100j, 0.01j)).inner()
    assert steps(kg.CG, plane.A, plane.options(), device) <= 18
    assert steps(kg.GMRES, harmonic.A, harmonic.options(), device) <= 20


def test_ams_is_hermitian_and_definite(device):
    edges = maxwell(3).inner()
    M = edges.options().build(edges.A, device) @ np.eye(edges.A.shape[0])
    assert_close(M, M.T, 1e-4)
    assert np.linalg.eigvalsh(M).min() > 0


def _flipped(G):
    return sp.diags_array(np.random.default_rng(0).choice([-1.0, 1], G.shape[0])) @ G


def _shuffled(rows):
    return rows[np.random.default_rng(0).permutation(rows.shape[0])]


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("gradient", lambda G: G.T, "Transpose it"),
        ("gradient", lambda _: maxwell(8).gradient, "Remove the same boundary edges"),
        ("gradient", abs, "row 0 of gradient is not an edge"),
        ("gradient", _shuffled, "in the order of the rows of A"),
        ("gradient", _flipped, "point the same way"),
        ("gradient", lambda G: 0 * G, "no edges"),
        ("gradient", lambda _: None, "needs both"),
        ("coordinates", lambda points: points.T, r"it must be \(729, 2\) or \(729, 3\)"),
        ("coordinates", _shuffled, "in the order of the columns"),
        ("coordinates", lambda points: 0 * points, "in one place"),
    ],
)
def test_wrong_hints_for_ams(name, spoil, cause, device):
    edges = maxwell(8).inner()
    with pytest.raises(kg.InputError, match=cause):
        edges._replace(**{name: spoil(getattr(edges, name))}).options().build(edges.A, device)


@pytest.mark.parametrize("shift", [0.5, 1 + 0.5j])
@pytest.mark.parametrize("convention", [lambda A: A, lambda A: A.conj(), lambda A: -A])
def test_the_shift_follows_the_damping_and_the_sign_of_the_matrix(convention, shift, device):
    A, mass, k = waves(10)
    M = kg.ShiftedLaplacian(shift, k**2 * mass, preconditioner=kg.LU()).build(convention(A), device)
    r = random_values(121, "complex128")
    assert_close(convention(A - 0.5j * k**2 * mass) @ (M @ r), r, 1e-10)


def test_the_mass_is_inferred_or_given_with_or_without_the_wavenumber(device):
    A, mass, k = waves(60)
    counts = [
        steps(kg.BiCGStab, A, kg.ShiftedLaplacian(mass=given), device)
        for given in (None, mass, on(device, k**2 * mass))
    ]
    assert max(counts) <= min(1.3 * min(counts), 70)


def test_a_real_matrix_gets_a_definite_shift_that_minres_can_use(device):
    A, mass, k = waves(48, 30, absorbing=False)
    M = kg.ShiftedLaplacian(2, k**2 * mass, preconditioner=kg.LU()).build(A, device)
    r = random_values(A.shape[0], "float64")
    assert_close((A + 3 * k**2 * mass) @ (M @ r), r, 1e-10)
    for matrix in (A, A.astype(complex)):
        assert steps(kg.MINRES, matrix, kg.ShiftedLaplacian(), device) <= 100


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shift": 0}, "shift must be a number above 0"),
        ({"shift": "large"}, "shift must be a number"),
        ({"shift": 1j}, "needs complex arithmetic"),
        ({"mass": np.eye(3)}, r"mass has shape \(3, 3\)"),
        ({"mass": "lumped"}, "mass must be a matrix"),
        ({"mass": waves(10)[0].real + waves(10)[2] ** 2 * waves(10)[1]}, "not a mass matrix"),
    ],
)
def test_wrong_hints_for_the_shifted_laplacian(options, cause, device):
    with pytest.raises(kg.InputError, match=cause):
        kg.ShiftedLaplacian(**options).build(waves(10, absorbing=False)[0], device)
