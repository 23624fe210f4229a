"""FieldSplit against its theory, and on the systems that users bring."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.preconditioners.coupled.systems import darcy, flow, steps
from tests.support import assert_close, on, random_values, residual

EXACT = [kg.LU(), kg.LU()]
DEFAULT = kg.FieldSplit()


def exact_schur(saddle):
    S = -saddle.B @ np.linalg.solve(saddle.F.toarray(), saddle.B.T.toarray())
    return S if saddle.C is None else S + saddle.C.toarray()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("settings", [{}, {"reynolds": 30}, {"element": "TriP1"}])
def test_with_exact_parts_the_triangular_form_takes_two_steps(settings, sign, device):
    saddle = flow(6, **settings)
    options = kg.FieldSplit(saddle.labels, EXACT, "triangular", sign * exact_schur(saddle))
    assert steps(kg.GMRES, saddle.matrix(sign), options, device) == 2


@pytest.mark.parametrize("method", [kg.MINRES, kg.GMRES])
@pytest.mark.parametrize("sign", [1, -1])
def test_with_exact_parts_the_diagonal_form_takes_three_steps(sign, method, device):
    saddle = flow(6)
    options = kg.FieldSplit("auto", EXACT, "diagonal", sign * exact_schur(saddle))
    assert steps(method, saddle.matrix(), options, device) == 3


@pytest.mark.parametrize("schur", ["diagonal", "commutator"])
def test_the_triangular_form_is_its_formula(schur, device):
    saddle = flow(4, reynolds=30)
    F, B = saddle.F.toarray(), saddle.B.toarray()
    Q = np.diag(1 / F.diagonal())
    S = L = -B @ Q @ B.T
    if schur == "commutator":
        S = L @ np.linalg.solve(-B @ Q @ F @ Q @ B.T, L)
    M = kg.FieldSplit("auto", EXACT, "triangular", schur).build(saddle.matrix(), device)
    r = random_values(len(F) + len(S), "float64")
    assert_close(M @ r, np.linalg.solve(np.block([[F, B.T], [0 * B, S]]), r), 1e-9)


KINDS = {
    "Taylor-Hood": lambda m: flow(m),
    "MINI": lambda m: flow(m, "TriMini"),
    "stabilised": lambda m: flow(m, "TriP1"),
    "closed cavity": lambda m: flow(m, closed=True),
    "long time step": lambda m: flow(m, inertia=1e3),
    "short time step": lambda m: flow(m, inertia=1e7),
    "Darcy": darcy,
}


@pytest.mark.parametrize(("method", "most"), [(kg.MINRES, 140), (kg.GMRES, 60)])
@pytest.mark.parametrize("kind", KINDS)
def test_steps_stay_nearly_level_under_refinement(kind, method, most, device):
    few, many = (steps(method, KINDS[kind](m).matrix(), DEFAULT, device) for m in (24, 72))
    assert many <= min(1.4 * few + 2, most)


def test_convection_takes_the_commutator(device):
    A = flow(40, reynolds=100).matrix()
    solver = kg.GMRES(A, preconditioner=DEFAULT, device=device)
    assert "schur='commutator'" in repr(solver)
    lumped = steps(kg.GMRES, A, kg.FieldSplit(schur="diagonal"), device, restart=100)
    assert steps(kg.GMRES, A, DEFAULT, device, restart=100) < 0.7 * lumped


@pytest.mark.parametrize("element", ["TriP2", "TriP1"])
@pytest.mark.parametrize(
    "variant", ["shuffled", "pressure first", "three fields", "other sign", "negated", "mass"]
)
def test_the_same_flow_written_another_way(variant, element, device):
    saddle = flow(24, element)
    A, labels, options = saddle.matrix(), saddle.labels, DEFAULT
    usual = steps(kg.GMRES, A, options, device)
    if variant == "shuffled":
        order = np.random.default_rng(0).permutation(len(labels))
        A, options = A[order][:, order], kg.FieldSplit(labels[order])
    elif variant == "pressure first":
        options = kg.FieldSplit(1 - labels)
    elif variant == "three fields":
        options = kg.FieldSplit(np.where(labels, 2, np.arange(len(labels)) % 2))
    elif variant == "other sign":
        A, options = saddle.matrix(-1), kg.FieldSplit(labels)
    elif variant == "negated":
        A = -A
    else:
        options = kg.FieldSplit(schur=on(device, saddle.mass))
    assert steps(kg.GMRES, A, options, device) <= 1.3 * usual


@pytest.mark.parametrize("method", [kg.MINRES, kg.GMRES])
@pytest.mark.parametrize("schur", ["auto", "mass"])
@pytest.mark.parametrize("viscosity", [1e-6, 1e21])
def test_si_units(viscosity, schur, method, device):
    saddle = flow(16)
    size, A = saddle.F.shape[0], saddle._replace(F=viscosity * saddle.F).matrix()
    units = np.where(saddle.labels, viscosity, 1)
    exact = units * random_values(len(units), "float64")
    options = kg.FieldSplit(schur=saddle.mass if schur == "mass" else "auto")
    result = method(A, preconditioner=options, device=device, rtol=1e-10).solve(A @ exact)
    assert result.iterations <= 3 * steps(method, saddle.matrix(), options, device, rtol=1e-10)
    assert_close(result.x[:size], exact[:size], 1e-5)
    assert_close(result.x[size:], exact[size:], 1e-4)


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("method", [kg.MINRES, kg.GMRES])
def test_unit_rows_for_velocities_and_for_one_pressure(method, has_labels, device):
    saddle = flow(24, closed=True)
    whole, is_fixed = saddle.matrix(), np.zeros(len(saddle.labels))
    is_fixed[:40] = is_fixed[-1] = 1
    free = sp.diags_array(1 - is_fixed)
    A = sp.csr_array(
        free @ whole @ (free if method is kg.MINRES else sp.eye_array(len(is_fixed)))
        + sp.diags_array(is_fixed)
    )
    options = kg.FieldSplit(saddle.labels if has_labels else "auto")
    assert steps(method, A, options, device, rtol=1e-7) <= 2 * steps(method, whole, options, device)


def test_fields_that_are_no_saddle_point_keep_their_own_blocks(device):
    A = kg.gallery.elasticity((12, 8, 8))
    options = kg.FieldSplit(np.arange(A.shape[0]) % 3)
    assert "schur=None" in repr(options.build(A, device))
    assert steps(kg.CG, A, options, device) <= 70


def test_a_temperature_after_the_pressure(device):
    saddle = flow(16)
    n, heat = len(saddle.labels), kg.gallery.poisson((17, 17))
    buoyancy = sp.eye_array(n, 289) / 100
    A = sp.block_array([[saddle.matrix(), buoyancy], [None, heat]], format="csr")
    for options in [
        kg.FieldSplit(np.r_[saddle.labels, [2] * 289]),
        kg.FieldSplit(np.repeat([0, 1], [n, 289]), [kg.FieldSplit(), "amg"]),
    ]:
        assert steps(kg.GMRES, A, options, device) <= 50


def test_built_for_a_hermitian_matrix_it_serves_minres(device):
    A = flow(12).matrix()
    b = A @ np.ones(A.shape[0])
    assert residual(A, kg.MINRES(A, preconditioner=DEFAULT.build(A, device)).solve(b).x, b) <= 1e-8


LABELS = flow(4).labels


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": flow(4).B.shape[::-1]}, "a label for each of the .* np.repeat"),
        ({"fields": 0 * LABELS}, "two fields or more"),
        ({"fields": 2 * LABELS}, "no row has the label 1"),
        ({"fields": LABELS - 1}, r"fields\[0\] is -1"),
        ({"fields": LABELS / 2}, "is 0.5, but labels are whole numbers"),
        ({"fields": LABELS * np.nan}, "real, finite"),
        ({"fields": "pressure"}, "array of labels"),
        ({"fields": np.roll(LABELS, -3)}, "does not fit field"),
        ({"fields": np.arange(len(LABELS)) % 2}, "does not fit field 0"),
        ({"preconditioners": [kg.AMG()]}, "one for each of: field 0, field 1"),
        ({"preconditioners": kg.AMG()}, "must be a list"),
        ({"preconditioners": [kg.AMG, "auto"]}, r"preconditioners\[0\] must be options"),
        ({"preconditioners": [kg.AMG(np.ones(3)), "auto"]}, "field 0: near_nullspace has shape"),
        ({"schur": np.eye(3)}, r"schur has shape \(3, 3\), but field 1 has 25 rows"),
        ({"schur": np.zeros((25, 25))}, "schur has a zero"),
        ({"schur": None}, "field 1 has nothing on its diagonal"),
        ({"schur": "mass"}, "schur must be one of"),
        ({"form": "triangular"}, "MINRES needs a Hermitian definite"),
    ],
)
def test_wrong_hints(options, cause, device):
    with pytest.raises(kg.InputError, match=cause):
        kg.MINRES(flow(4).matrix(), preconditioner=kg.FieldSplit(**options), device=device)


def test_fields_that_cannot_be_guessed_are_asked_for(device):
    with pytest.raises(kg.InputError, match="Pass fields"):
        DEFAULT.build(flow(4, "TriP1").matrix(-1), device)


def test_a_zero_pivot_in_a_part_names_the_row_of_the_whole(device):
    saddle = flow(4)
    A, labels = saddle.matrix()[::-1, ::-1], saddle.labels[::-1]
    with pytest.raises(kg.ZeroPivotError, match="field 1") as caught:
        kg.FieldSplit(labels, ["auto", kg.Jacobi()], schur=None).build(A, device)
    assert labels[caught.value.row] == 1
