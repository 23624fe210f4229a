"""What holds for each coupled preconditioner, as for any other."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.preconditioners.coupled import systems
from tests.preconditioners.coupled.systems import steps
from tests.support import assert_close, is_single, on, random_values, residual

INNER = kg.Krylov("gmres", kg.ILU0(ordering="natural"), maxiter=5)


def ams(**more):
    edges = systems.maxwell(4).inner()
    return edges.A, edges.options(**more)


CASES = {
    "diagonal": lambda: (systems.flow(8).matrix(), kg.FieldSplit(form="diagonal")),
    "triangular": lambda: (
        systems.flow(8, inertia=3000).matrix(),
        kg.FieldSplit(form="triangular"),
    ),
    "commutator": lambda: (systems.flow(8, reynolds=30).matrix(), kg.FieldSplit()),
    "cpr": lambda: (systems.reservoir(25), kg.CPR(2)),
    "ams": ams,
    "shifted": lambda: (systems.waves(24, 40, absorbing=False)[0], kg.ShiftedLaplacian()),
    "lu": lambda: (systems.flow(8, reynolds=30).matrix(), kg.LU()),
}
WITH_INNER_SOLVES = {
    "field_split": lambda: (
        systems.flow(8).matrix(),
        kg.FieldSplit(preconditioners=[INNER, "auto"]),
    ),
    "cpr": lambda: (systems.reservoir(25), kg.CPR(2, preconditioners=[INNER, kg.ILUT()])),
    "ams": lambda: ams(preconditioners=[kg.LU(), INNER, kg.IC0()]),
    "shifted": lambda: (systems.waves(24)[0], kg.ShiftedLaplacian(preconditioner=INNER)),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


def test_agrees_with_a_dense_solve_in_each_value_type(case, dtype, device):
    A, options = case
    A = (A * (np.exp(0.2j) if np.dtype(dtype).kind == "c" else 1)).astype(dtype)
    b, rtol = A @ random_values(A.shape[0], dtype), 1e-4 if is_single(dtype) else 1e-12
    result = kg.GMRES(
        on(device, A), preconditioner=options, rtol=rtol, restart=100, maxiter=400
    ).solve(b)
    assert result.x.dtype == dtype
    assert residual(A, result.x, b) <= rtol
    assert not any("from the host" in note for note in result.notes)
    if not is_single(dtype):
        assert_close(result.x, np.linalg.solve(A.toarray(), b), 1e-5)


def test_rmatvec_is_the_adjoint_also_after_an_update(case, device):
    A, options = case
    M = options.build(A * np.exp(0.2j), device)
    M.update(A * 3 * np.exp(-0.1j))
    u, v = random_values((2, A.shape[0]), "complex128")
    scale = np.linalg.norm(M @ u) * np.linalg.norm(v)
    assert abs(np.vdot(v, M @ u) - np.vdot(M.rmatvec(v), u)) <= 1e-6 * scale


def test_transposed_solves_and_blocks_of_vectors(case, device):
    A, options = case
    solver = kg.BiCGStab(A, preconditioner=options, device=device, maxiter=600)
    block = random_values((A.shape[0], 3), "float64")
    for matrix, transpose in [(A, "N"), (A.T, "T")]:
        x = solver.solve(block, transpose=transpose).x
        assert max(residual(matrix, x[:, j], block[:, j]) for j in range(3)) <= 1e-8


def test_update_equals_a_fresh_set_up_and_a_failed_one_changes_nothing(case, device):
    A, options = case
    M, r = options.build(on(device, A)), random_values(A.shape[0], "float64")
    before = M @ r
    M.update(on(device, 4 * A))
    assert_close(M @ r, before / 4, 1e-6)
    A2 = A + sp.diags_array(A.diagonal() * np.linspace(0, 1e-3, A.shape[0]))
    solver = kg.GMRES(A, preconditioner=options, device=device, restart=100)
    solver.update(A2)
    fresh = kg.GMRES(A2, preconditioner=options, device=device, restart=100).solve(r)
    updated = solver.solve(r)
    assert updated.iterations <= 1.2 * fresh.iterations + 1
    with pytest.raises(kg.KrylovError):
        solver.update(0 * A)
    assert solver.solve(r).x.tobytes() == updated.x.tobytes()


def test_copies_repeat_bit_for_bit(case, device):
    A, options = case
    solver, b = (
        kg.GMRES(A, preconditioner=options, device=device, restart=100),
        A @ np.ones(A.shape[0]),
    )
    copies = [solver, copy.deepcopy(solver), pickle.loads(pickle.dumps(solver))]
    assert len({each.solve(b).x.tobytes() for each in copies}) == 1


@pytest.mark.parametrize("name", WITH_INNER_SOLVES)
def test_parts_may_be_any_options_and_follow_updates(name, device):
    A, options = WITH_INNER_SOLVES[name]()
    solver = kg.GMRES(A, preconditioner=options, device=device, restart=200, maxiter=200)
    b = A @ random_values(A.shape[0], A.dtype)
    first = solver.solve(b)
    solver.update(2 * A)
    second = solver.solve(b)
    assert residual(2 * A, second.x, b) <= 1e-8
    assert abs(second.iterations - first.iterations) <= 2
    with pytest.raises(kg.InputError, match="needs a fixed preconditioner"):
        kg.BiCGStab(A, preconditioner=options, device=device)


def test_kg_solve_finds_a_method_for_each(case, device):
    A, options = case
    b = A @ random_values(A.shape[0], A.dtype)
    assert residual(A, kg.solve(A, b, preconditioner=options, device=device).x, b) <= 1e-8


@pytest.mark.gpu
def test_devices_take_the_same_steps(case):
    cpu, gpu = (steps(kg.GMRES, *case, device, restart=100) for device in ("cpu", "cuda"))
    assert abs(cpu - gpu) <= max(2, 0.1 * cpu)


@pytest.mark.parametrize(
    "text",
    [
        "FieldSplit(fields=[0, 1, 0], preconditioners=(AMG(sweeps=2), 'auto'), schur=None)",
        "FieldSplit(form='triangular', schur=[[2.0]])",
        "CPR(block_size=3, pressure=1, preconditioners=(Krylov('cg', AMG()), LU()))",
        "AMS(gradient=[[-1.0, 1.0]], coordinates=[[0, 0], [1, 0]])",
        "ShiftedLaplacian(shift=(1+0.5j), preconditioner=ILUT())",
        "LU()",
    ],
)
def test_options_are_values_whose_repr_evaluates_back(text):
    options = eval(text, vars(kg))
    assert repr(options) == text
    assert {options: 1}[eval(text, vars(kg))] == 1
    with pytest.raises(AttributeError):
        options.form = "diagonal"


def test_options_keep_their_own_copies(device):
    saddle = systems.flow(8)
    labels, mass = on(device, saddle.labels), on(device, saddle.mass.copy())
    options = kg.FieldSplit(labels, schur=mass)
    labels[:], mass.data[:] = 0, 0
    assert steps(kg.MINRES, saddle.matrix(), options, device) < 100
