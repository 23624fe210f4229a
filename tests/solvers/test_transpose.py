"""Transposed solves, from the set-up of the plain one."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

import krylovgpu as kg
from tests.hidden_rows import error, unit_rows
from tests.support import (
    PRECONDITIONERS,
    assert_close,
    dominant,
    host,
    is_single,
    on,
    random_values,
    system_for,
    tridiagonal,
)

MORE = {
    "block_jacobi-short": kg.BlockJacobi(7),
    "tridiagonal-1": kg.Tridiagonal(),
    "ilu0-multicolor": kg.ILU0(ordering="multicolor"),
    "ilu0-matching-rcm": kg.ILU0(ordering="rcm", matching=True),
    "block_ilu0-multicolor": kg.BlockILU0(3, ordering="multicolor"),
    "block_ilu0-natural": kg.BlockILU0(3, ordering="natural"),
    "amg-full": kg.AMG(coarse_rows=6, precision="full"),
}
BUILT_IN = {name: M for name, M in (PRECONDITIONERS | MORE).items() if M}


def dense(A, transpose):
    A = A.toarray().astype(np.result_type(A.dtype, float))
    return {"N": A, "T": A.T, "C": A.conj().T}[transpose]


def test_against_dense_solves(method, preconditioner, dtype, device):
    if isinstance(preconditioner, kg.ILUT) and method in (kg.CG, kg.MINRES):
        preconditioner = kg.ILUT(drop_tol=0, fill_factor=100)  # only complete factors are Hermitian
    A, b = system_for(method, preconditioner, dtype)
    solver = method(A, preconditioner=preconditioner, device=device)
    steps = solver.solve(b).iterations
    for transpose in "TCN":
        result = solver.solve(on(device, b), transpose=transpose)
        exact = np.linalg.solve(dense(A, transpose), b)
        assert_close(result.x, exact, 1e-2 if is_single(dtype) else 1e-6)
        assert result.iterations <= 1.5 * steps + 2


@pytest.mark.parametrize("kind", ["float64", "complex128"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_the_adjoint_is_that_of_the_same_preconditioner(name, kind, device):
    options = BUILT_IN[name]
    A = dominant(60, kind, hermitian=isinstance(options, kg.IC0))
    M, identity = options.build(A, device), np.eye(60)
    for values in (A, A + sp.diags_array(np.arange(60.0))):
        M.update(values)
        assert_close(M.rmatvec(identity), (M @ identity).conj().T, 1e-5)


@pytest.mark.parametrize("solver", [kg.BiCGStab, kg.GMRES])
@pytest.mark.parametrize("M", [kg.ILU0(ordering="multicolor"), kg.BlockILU0(2), kg.AMG()], ids=repr)
def test_a_large_flow_in_blocks_of_columns(solver, M, device):
    A, b = kg.gallery.convection(34), random_values((34**3, 3), "float64")
    built = solver(A, preconditioner=M, device=device)
    result = built.solve(b, transpose="T")
    assert np.linalg.norm(b - A.T @ result.x) <= 1e-8 * np.linalg.norm(b)
    assert result.iterations <= 1.5 * built.solve(b).iterations


def test_no_second_factorisation_is_made(device):
    class Counted(kg.ILU0):
        def _set_up(self, backend, csr):
            calls.append(1)
            return super()._set_up(backend, csr)

    calls, A, b = [], tridiagonal(50, -1, 4, -2), np.ones(50)
    solver = kg.GMRES(A, preconditioner=Counted(), device=device)
    assert (solver.solve(b, transpose="T").iterations, calls) == (1, [1])


@pytest.mark.parametrize("kind", ["options", "built", "plan", "parts", "matrix", "inner", "solver"])
def test_it_follows_updates_of_the_matrix_and_of_the_preconditioner(kind, device):
    """Each of these preconditioners is exact for a triangle."""
    old, new = triangles()
    b, exact = random_values(30, "complex128"), kg.ILU0(ordering="natural")
    owner = {
        "built": lambda: exact.build(old, device),
        "parts": lambda: exact.build(old, device),
        "plan": lambda: kg.TriangularPlan(old, device=device),
        "solver": lambda: kg.GMRES(old, preconditioner=exact, device=device),
    }.get(kind, lambda: None)()
    M = {
        "options": lambda: exact,
        "parts": lambda: kg.BlockDiagonal([owner]),
        "matrix": lambda: np.linalg.inv(new.toarray()),
        "inner": lambda: kg.Krylov("bicgstab", exact),
    }.get(kind, lambda: owner)()
    solver = kg.GMRES(old, preconditioner=M, device=device)
    assert_close(solver.solve(b, transpose="C").x, np.linalg.solve(dense(old, "C"), b), 1e-6)
    solver.update(new)
    assert_close(solver.solve(b, transpose="C").x, np.linalg.solve(dense(new, "C"), b), 1e-6)
    if owner:
        owner.update(new)
    assert solver.solve(b, transpose="T").iterations == 1


def triangles():
    below = sp.diags_array(np.full(29, -1j), offsets=-1)
    return [sp.csr_array(below + d * sp.eye_array(30)) for d in (2, 5)]


def test_guesses_callbacks_and_promotion(device):
    A, b = dominant(40, "float32", hermitian=False), random_values(40, "complex128")
    exact, seen = np.linalg.solve(dense(A, "T"), b), []
    solver = kg.BiCGStab(A, preconditioner=kg.ILU0(ordering="rcm"), device=device)
    result = solver.solve(b, transpose="T", callback=lambda step: seen.append(step.x))
    assert_close(result.x, exact, 1e-6)
    assert_close(seen[-1], result.x, 1e-12)
    assert solver.solve(b, x0=exact, transpose="T").iterations == 0


def test_the_residual_is_that_of_the_transpose_even_if_a_passes_for_symmetric(device):
    A = tridiagonal(200, -1, 2, -1 + 1e-11)
    b = np.ones(200)
    x = kg.CG(A, rtol=1e-11, device=device).solve(b, transpose="T").x
    assert np.linalg.norm(b - A.T @ x) <= 1e-11 * np.linalg.norm(b)


def test_the_guard_looks_at_the_rows_of_the_transpose(device):
    A, b, x = unit_rows(30, 1e-10)
    solver = kg.GMRES(sp.csr_array(A.T), preconditioner=kg.ILU0(), device=device)
    assert error(solver.solve(b, transpose="T").x, x) < 1e-5


def test_a_null_space(device):
    ring = sp.csr_array(np.eye(12) - np.roll(np.eye(12), 1, axis=0))
    b = np.sin(np.arange(12.0))
    solver = kg.GMRES(ring, nullspace="constant", device=device)
    assert_close(
        solver.solve(b - b.mean(), transpose="T").x, np.linalg.pinv(dense(ring, "T")) @ b, 1e-6
    )


def test_functions_need_an_rmatvec_unless_the_method_says_they_are_hermitian():
    A, b = dominant(30, "complex128", hermitian=False), random_values(30, "complex128")
    M = aslinearoperator(sp.diags_array(1 / A.diagonal()))
    result = kg.GMRES(aslinearoperator(A), preconditioner=M).solve(b, transpose="T")
    assert_close(result.x, np.linalg.solve(dense(A, "T"), b), 1e-6)
    for solver in (kg.GMRES(LinearOperator(A.shape, A.dot)), kg.GMRES(A, preconditioner=M.dot)):
        with pytest.raises(kg.InputError, match="LinearOperator with an rmatvec"):
            solver.solve(b, transpose="C")
        assert solver.solve(b).converged
    H = dominant(30, "complex128", hermitian=True)
    result = kg.CG(LinearOperator(H.shape, H.dot), preconditioner=lambda r: r).solve(
        b, transpose="T"
    )
    assert_close(result.x, np.linalg.solve(dense(H, "T"), b), 1e-6)


@pytest.mark.parametrize("wrong", [True, "t", "H", None])
def test_other_values_are_refused(wrong):
    with pytest.raises(kg.InputError, match="transpose must be one of 'N', 'T', 'C'"):
        kg.CG(np.eye(2)).solve([1, 1], transpose=wrong)


def test_as_operator_inverts_for_scipys_eigensolver(device):
    A = kg.gallery.diffusion((20, 20))
    solver = kg.CG(A, preconditioner=kg.IC0(), rtol=1e-12, device=device)
    values = eigsh(A, 4, sigma=0, OPinv=solver.as_operator(), v0=np.ones(400))[0]
    assert_close(np.sort(values), np.linalg.eigvalsh(A.toarray())[:4], 1e-9)


def test_as_operator_is_a_whole_linear_operator_and_follows_updates(device):
    A, block = dominant(30, "complex128", hermitian=False), random_values((30, 2), "complex128")
    solver = kg.GMRES(A, rtol=1e-12, device=device)
    operator, inverse = solver.as_operator(), np.linalg.inv(2 * A.toarray())
    solver.update(2 * A)
    assert isinstance(operator, LinearOperator)
    assert (operator.shape, operator.dtype) == (A.shape, A.dtype)
    for ours, exact in [
        (operator, inverse),
        (operator.T, inverse.T),
        (operator.H, inverse.conj().T),
        (2 * operator @ aslinearoperator(A), np.eye(30)),
        (operator @ operator, inverse @ inverse),
    ]:
        assert_close(ours @ block, exact @ block, 1e-9)
        assert_close(ours @ block[:, 0], exact @ block[:, 0], 1e-9)
    on_device = operator @ on(device, block)
    assert type(on_device) is type(on(device, block))
    assert_close(host(on_device), inverse @ block, 1e-9)


def test_as_operator_warns_of_a_failed_solve():
    with pytest.warns(kg.ConvergenceWarning):
        kg.CG(tridiagonal(50), maxiter=2).as_operator() @ np.ones(50)


@pytest.mark.gpu
def test_cupy_takes_the_operator():
    from cupyx.scipy.sparse.linalg import cg

    A = on("cuda", kg.gallery.diffusion((20, 20)))
    b = on("cuda", np.ones(400))
    x, info = cg(A, b, M=kg.CG(A, rtol=1e-12).as_operator(), maxiter=2)
    assert info == 0
    assert_close(A @ x, b, 1e-5)
