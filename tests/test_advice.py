"""Each message's advice, and that in the prose of the docs, is followed to a right answer.

See also test_advice_in_experiments, test_foreign_advice and on_ranks/test_advice. The fenced
blocks of the docs are run by test_docs.
"""

import functools
import re
import tomllib
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import krylovgpu as kg
from krylovgpu import compat
from krylovgpu.preconditioners import BY_NAME
from tests.advice_support import advised, advised_keywords, assert_solves, quoted, refusal
from tests.support import (
    PRECONDITIONERS,
    ROOT,
    assert_close,
    dominant,
    neumann,
    on,
    random_values,
    tridiagonal,
)

N = 40
A = dominant(N, "float64", hermitian=True)
GENERAL = dominant(N, "float64", hermitian=False)
B = random_values(N, "float64", seed=1)
X = np.linalg.solve(A.toarray(), B)
P = kg.gallery.poisson((40, 40))
SADDLE = sp.block_array([[A, sp.eye_array(N, 8)], [sp.eye_array(8, N), None]], format="csr")
NEEDS_SHIFT = [[5, -3, 0, 3], [-3, 5, -3, 0], [0, -3, 5, -3], [3, 0, -3, 5]]
SECOND_PIVOT_IS_ZERO = [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
NEED_HERMITIAN = [kg.CG, kg.MINRES, kg.IC0().build, kg.BlockIC0(2).build]


def page(name):
    return " ".join((ROOT / "docs" / name).read_text("utf-8").split())


# Symmetry


@pytest.mark.parametrize("build", NEED_HERMITIAN)
@pytest.mark.parametrize(
    ("imaginary", "fault"),
    [
        (sp.eye_array(1600), r"A\[0, 0\] is \(4\+0.01j\), which is not real"),
        (tridiagonal(1600, 1, 0, 1), r"A\[0, 1\] and A\[1, 0\] are both \(-1\+0.01j\)"),
        (tridiagonal(1600, 1, 0, 1 + 1e-13), r"A\[0, 1\] and A\[1, 0\] are both"),
    ],
    ids=["on the diagonal", "off it", "to rounding"],
)
def test_complex_symmetric_is_not_hermitian(build, imaginary, fault, device):
    matrix = sp.csr_array(P + 0.01j * imaginary)
    given = on(device, matrix)
    with pytest.raises(kg.InputError, match=f"{fault}.*complex symmetric is not Hermitian") as told:
        build(given)
    solver = advised(str(told.value), r"kg\.GMRES.*\)\)", A=given)
    assert_close(solver.solve(np.ones(1600)).x, spla.spsolve(matrix, np.ones(1600)), 1e-6)


def test_complex_symmetric_through_the_other_doors(device):
    matrix = kg.gallery.helmholtz((6, 6))
    solver = kg.CG(kg.gallery.poisson((6, 6)), dtype="complex128", device=device)
    for message in [
        refusal(solver.update, matrix),
        refusal(kg.solve, matrix, np.ones(36), solver="cg", device=device),
        refusal(kg.CG, matrix.astype(np.complex64), device=device),
    ]:
        assert "complex symmetric is not Hermitian" in message
    assert_solves(kg.BiCGStab(matrix, preconditioner=kg.ILU0(), device=device), matrix)


@pytest.mark.parametrize("matrix", [GENERAL, A + 1j * tridiagonal(N, 0.1, 0, 0.2)])
def test_a_nonsymmetric_matrix(matrix, device):
    given = on(device, matrix)
    message = refusal(kg.CG, given)
    assert "complex symmetric" not in message
    assert_solves(advised(message, r"kg\.GMRES.*\)\)", A=given), matrix)


def test_asymmetry_that_is_noise(device):
    noisy = A + 1e-9 * GENERAL
    keywords = advised_keywords(refusal(kg.CG, noisy, device=device), r"pass (check=\w+)")
    assert_solves(kg.CG(noisy, device=device, **keywords), noisy)
    assert_solves(kg.CG(A, preconditioner=kg.IC0().build(noisy, device, **keywords)), A)


@pytest.mark.parametrize("cut", [sp.tril, sp.triu])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_one_stored_triangle(cut, dtype, device):
    whole = dominant(N, dtype, hermitian=True)
    half = on(device, cut(whole, format="csr"))
    message = refusal(kg.CG, half)
    library = pytest.importorskip("cupyx.scipy.sparse") if device == "cuda" else sp
    assert library.__name__ in message
    assert_solves(
        kg.CG(advised(message, r"as in (.*\)), with", A=half, diags=library.diags)), whole
    )


# What may stand as the preconditioner


@pytest.mark.parametrize(("factorize", "dtype"), [(spla.splu, "f8"), (spla.spilu, "f4")])
def test_an_object_that_has_solve(factorize, dtype, device):
    other = factorize(A.tocsc().astype(dtype))
    message = refusal(kg.GMRES, A, preconditioner=other, device=device)
    keywords = advised_keywords(message, r"preconditioner=\S+", it=other)
    assert_solves(kg.GMRES(A, device=device, **keywords), A)


def test_a_function_that_returns_a_result(device):
    other = kg.CG(A, device=device)
    message = refusal(kg.GMRES(A, preconditioner=lambda r: other.solve(r), device=device).solve, B)
    code = r"as in (.*)"
    mended = lambda r: advised(message, code, other=other, r=r)  # noqa: E731
    assert_solves(kg.GMRES(A, preconditioner=mended, device=device), A)


FOR_OTHER_SYSTEMS = (kg.FieldSplit, kg.CPR, kg.AMS)
CLASSES = [k for k in BY_NAME.values() if isinstance(k, type) and k not in FOR_OTHER_SYSTEMS]


@pytest.mark.parametrize("wrong", [*CLASSES, kg.CG, kg.BlockDiagonal, "ic0", 3], ids=str)
def test_a_class_or_a_name(wrong, device):
    options = advised(refusal(kg.GMRES, A, preconditioner=wrong), r"\w+\(\)")
    assert_solves(kg.GMRES(A, preconditioner=options, device=device), A)


@pytest.mark.parametrize("preconditioner", list(filter(None, PRECONDITIONERS.values())), ids=repr)
def test_options_beside_an_operator(preconditioner, device):
    operator = spla.LinearOperator(A.shape, on(device, A).dot, dtype=float)
    message = refusal(kg.GMRES, operator, preconditioner=preconditioner, device=device)
    keywords = advised_keywords(message, "preconditioner=.*", approximation=on(device, 1.1 * A))
    assert_solves(kg.GMRES(operator, **keywords), A)


@pytest.mark.parametrize("part", [kg.ILU0(ordering="rcm"), A])
def test_a_part_of_block_diagonal_that_is_not_built(part, device):
    built = advised(refusal(kg.BlockDiagonal, [part]), r"kg\..*\(block\)", block=on(device, A))
    assert_solves(kg.GMRES(A, preconditioner=kg.BlockDiagonal([built])), A)


def test_block_diagonal_is_updated_through_its_parts(device):
    parts = [kg.Jacobi().build(A, device), kg.Jacobi().build(GENERAL, device)]
    M = kg.BlockDiagonal(parts)
    assert "update each of its parts" in refusal(M.update, sp.block_diag([GENERAL, 2 * A]))
    parts[0].update(2 * A)
    assert_close(M @ np.ones(2 * N), 1 / np.append(2 * A.diagonal(), GENERAL.diagonal()), 1e-14)


@pytest.mark.gpu
def test_parts_on_different_devices():
    on_cpu, on_gpu = (kg.Jacobi().build(A, device) for device in ("cpu", "cuda"))
    assert "the same device" in refusal(kg.CG, A, preconditioner=on_cpu, device="cuda")
    assert_solves(kg.CG(A, preconditioner=on_gpu, device="cuda"), A)
    assert "the same device" in refusal(kg.BlockDiagonal, [on_cpu, on_gpu])
    twice = sp.block_diag([A, A])
    assert_solves(kg.CG(twice, preconditioner=kg.BlockDiagonal([on_gpu, on_gpu])), twice)


def test_from_pyamg_wants_a_hierarchy(device):
    pyamg = pytest.importorskip("pyamg")
    hierarchy = advised(refusal(kg.AMG.from_pyamg, P), r"pyamg\.\w+\(A\)", pyamg=pyamg, A=P)
    assert_solves(kg.CG(P, preconditioner=kg.AMG.from_pyamg(hierarchy), device=device), P)


# Pivots


def gmres(matrix, options, device):
    return kg.GMRES(matrix, preconditioner=options, device=device)


@pytest.mark.parametrize("kind", [kg.ILU0, functools.partial(kg.BlockILU0, 1)])
@pytest.mark.parametrize("remedy", [r"matching=\w+", r"boost=\(.*?\)"])
@pytest.mark.parametrize("matrix", [[[0, 1], [1, 0]], SADDLE, [[1, 1, 0], [1, 1, 2], [0, 2, 1]]])
def test_a_zero_pivot_in_ilu0(kind, remedy, matrix, device):
    message = refusal(kind().build, matrix, device)
    keywords = advised_keywords(message, remedy, tol=1e-10, value=1e-2)
    assert_solves(gmres(matrix, kind(**keywords), device), matrix)


def test_a_zero_pivot_after_matching(device):
    matrix = SECOND_PIVOT_IS_ZERO
    message = refusal(kg.ILU0(matching=True).build, matrix, device)
    keywords = advised_keywords(message, r"boost=\(.*?\)", tol=1e-10, value=1e-2)
    assert_solves(gmres(matrix, kg.ILU0(matching=True, **keywords), device), matrix)
    assert_solves(gmres(matrix, advised(message, "ILUT")(), device), matrix)


def test_a_zero_pivot_that_the_colours_cause(device):
    matrix = tridiagonal(4, 1, 1, 1) + sp.diags_array([1.0, 3, 0, 0])
    message = refusal(kg.ILU0(ordering="multicolor").build, matrix, device)
    keywords = advised_keywords(message, r"ordering='\w+'")
    assert_solves(gmres(matrix, kg.ILU0(**keywords), device), matrix)


def test_ic0_needs_a_shift(device):
    message = refusal(kg.IC0(shift=0).build, NEEDS_SHIFT, device)
    for keywords in (advised_keywords(message, r"shift='\w+'"), {"shift": 0.5}):
        solver = kg.CG(NEEDS_SHIFT, preconditioner=kg.IC0(**keywords), device=device)
        assert_solves(solver, NEEDS_SHIFT)


@pytest.mark.parametrize(
    ("matrix", "remedy"), [(A - sp.diags_array(np.arange(N) % 2 * 30.0), "ILU0"), (SADDLE, "ILUT")]
)
def test_ic0_of_an_indefinite_matrix(matrix, remedy, device):
    message = refusal(kg.IC0().build, matrix, device)
    assert_solves(gmres(matrix, advised(message, rf"{remedy}\(\)"), device), matrix)


def test_jacobi_with_zeros_on_the_diagonal(device):
    message = refusal(kg.Jacobi().build, SADDLE, device)
    remedies = re.findall(r"(\w+) with (\w+\(.*?\))", message)
    assert len(remedies) == 2
    for method, options in remedies:
        solver = advised(method, ".*")(SADDLE, preconditioner=advised(options, ".*"), device=device)
        assert_solves(solver, SADDLE)


def test_amg_with_rows_out_of_order(device):
    shuffled = sp.csr_array(P[::-1])
    assert "permute large entries onto it" in refusal(kg.AMG().build, shuffled, device)
    order = np.argsort(abs(shuffled).argmax(axis=1))
    b = np.sin(np.arange(1600))
    x = gmres(shuffled[order], kg.AMG(), device).solve(b[order]).x
    assert_close(x, spla.spsolve(shuffled, b), 1e-6)


def test_ilut_without_matching(device):
    message = refusal(kg.ILUT(matching=False).build, SADDLE, device)
    options = kg.ILUT(**advised_keywords(message, r"matching=\w+"))
    assert_solves(gmres(SADDLE, options, device), SADDLE)


def test_a_singular_block_or_line(device):
    matrix = np.array([[1.0, 1, 1], [1, 1, 0], [1, 0, 1]])
    assert "another block_size" in refusal(kg.BlockJacobi(2).build, matrix, device)
    assert_solves(gmres(matrix, kg.BlockJacobi(3), device), matrix)
    matrix = np.array([[1.0, 0, 1], [1, 2, 0], [1, 1, 1]])
    message = refusal(kg.Tridiagonal(2).build, matrix, device)
    assert "another stride" in message
    for options in (kg.Tridiagonal(1), advised(message, r"ILUT\(\)")):
        assert_solves(gmres(matrix, options, device), matrix)


@pytest.mark.parametrize("door", [kg.TriangularPlan, compat.spsolve_triangular])
def test_a_triangle_with_no_diagonal(door, device):
    strict = sp.tril(A, -1, format="csr")
    arguments = (on(device, strict),) if door is kg.TriangularPlan else (on(device, strict), B)
    answer = door(*arguments, **advised_keywords(refusal(door, *arguments), r"unit_diagonal=\w+"))
    x = answer.solve(B) if door is kg.TriangularPlan else answer
    assert_close(x, np.linalg.solve(strict.toarray() + np.eye(N), B), 1e-10)


# Inputs


def test_an_entry_outside_the_pattern(device):
    wider = sp.coo_array(tridiagonal(N, -1, 4, -1) + sp.eye_array(N, k=2) + sp.eye_array(N, k=-2))
    narrow = tridiagonal(N, -1, 4, -1)
    assert "store a zero there" in refusal(kg.CG(narrow, device=device).update, wider)
    values = np.where(abs(wider.row - wider.col) < 2, wider.data, 0)
    solver = kg.CG(sp.coo_array((values, wider.coords)), preconditioner=kg.IC0(), device=device)
    assert_solves(solver, narrow)
    solver.update(wider)
    assert_solves(solver, wider)


def test_complex_values_for_a_real_set_up(device):
    rotated = (1 + 1j) * A
    assert "a complex dtype or a complex matrix" in refusal(kg.GMRES(A).update, rotated)
    for solver in (
        kg.GMRES(A, dtype="complex128", device=device),
        kg.GMRES(A.astype(complex), device=device),
    ):
        solver.update(rotated)
        assert_solves(solver, rotated)


def test_values_of_another_type(device):
    objects = A.toarray().astype(object)
    for dtype in re.findall(r"(?:float|complex)\d+", refusal(kg.CG, objects)):
        result = kg.CG(objects.astype(dtype), device=device).solve(B.astype(dtype))
        assert_close(result.x, X, 1e-3)


def test_vectors_that_need_converting(device):
    solver, masked = kg.CG(A, device=device), np.ma.array(B, mask=B > 1)
    assert "fill them first" in refusal(solver.solve, masked)
    assert_close(A @ solver.solve(masked.filled(0)).x, np.where(B > 1, 0, B), 1e-7)
    assert "pass a dense array" in refusal(solver.solve, GENERAL)
    assert_close(A @ solver.solve(GENERAL.toarray()).x, GENERAL.toarray(), 1e-7)


def test_a_bare_function_for_the_matrix(device):
    multiply = on(device, A).dot
    assert "wrap it in a LinearOperator" in refusal(kg.CG, multiply)
    assert_solves(kg.CG(spla.LinearOperator(A.shape, multiply, dtype=float), device=device), A)


def test_a_right_side_whose_norm_overflows(device):
    solver, b = kg.CG(A, device=device), np.full(N, 1e308)
    assert "scale the system" in refusal(solver.solve, b)
    assert_close(A @ solver.solve(b / 1e308).x, np.ones(N), 1e-7)


def test_a_null_space_with_noise(device):
    matrix, b = neumann(N), B - B.mean()
    noisy = matrix + 1e-5 * sp.eye_array(N)
    message = refusal(kg.CG, noisy, nullspace="constant", device=device)
    keywords = advised_keywords(message, r"check=\w+")
    x = kg.CG(noisy, nullspace="constant", device=device, **keywords).solve(b).x
    assert_close(x, np.linalg.solve(noisy.toarray(), b), 1e-6)


# Calls


def test_several_right_sides_in_compat(device):
    block = np.column_stack([B, -B])
    method = advised(refusal(compat.cg, A, block), r"kg\.\w+")
    assert_close(method(A, device=device).solve(block).x, np.column_stack([X, -X]), 1e-7)


def test_the_solver_of_kg_solve(device):
    message = refusal(kg.solve, A, B, solver=spla.cg)
    with_options = advised(page("choosing.md"), r"`(functools.*?)`", functools=functools)
    for solver in (advised(message, r"kg\.\w+"), advised(message, r"'\w+'"), with_options):
        assert_close(kg.solve(A, B, solver=solver, device=device).x, X, 1e-7)
    message = refusal(kg.solve, A, B, solver=functools.partial(kg.CG, rtol=1e-12))
    keywords = {quoted(message, r"give (\w+) to kg.solve itself"): 1e-12}
    assert_close(kg.solve(A, B, solver=kg.CG, device=device, **keywords).x, X, 1e-11)


def test_kg_solve_goes_on_if_maxiter_is_given(device):
    n = 10_000
    solve = functools.partial(kg.solve, tridiagonal(n), np.ones(n), preconditioner=None, rtol=1e-6)
    with pytest.warns(kg.ConvergenceWarning):
        assert any("pass maxiter" in note for note in solve(device=device).notes)
    parabola = np.arange(1, n + 1) * np.arange(n, 0, -1) / 2
    assert_close(solve(device=device, maxiter=10 * n).x, parabola, 1e-5)


def test_what_a_callback_may_do(device):
    solver, another, steps, seen = kg.CG(A, device=device), kg.CG(A, device=device), [], []
    solver.solve(B, callback=steps.append)
    assert "read it there" in refusal(lambda: steps[-1].x)
    assert "make another" in refusal(solver.solve, B, callback=lambda step: solver.solve(B))
    solver.solve(B, callback=lambda step: seen.append((step.x, another.solve(B).x)))
    for x in seen[-1]:
        assert_close(x, X, 1e-7)


def test_the_extras_that_messages_name_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    sources = [file.read_text("utf-8") for file in (ROOT / "krylovgpu").rglob("*.py")]
    named = {extra for source in sources for extra in re.findall(r"'\.\[(\w+)\]'", source)}
    assert {"cuda12", "cuda13", "mpi"} <= named <= extras["optional-dependencies"].keys()


# The prose of the docs


@pytest.mark.parametrize(
    ("remedy", "failing", "matrix"),
    [
        (r"ILUT\(\)", kg.ILU0(), SADDLE),
        (r"ILU0\(matching=True\)", kg.ILU0(), SADDLE),
        (r"ILUT\(\)", kg.ILU0(), SECOND_PIVOT_IS_ZERO),
        (r"ILU0\(boost=\(tol, value\)\)", kg.ILU0(), SECOND_PIVOT_IS_ZERO),
        (r'IC0\(shift="auto"\)', kg.IC0(shift=0), NEEDS_SHIFT),
        (r"ILU0\(\)", kg.IC0(), [[1, 2], [2, -1]]),
    ],
)
def test_the_table_of_zero_pivots(remedy, failing, matrix, device):
    with pytest.raises(kg.ZeroPivotError) as caught:
        failing.build(matrix, device)
    row = quoted(page("statuses.md"), rf'`kind="{caught.value.kind}"`[^|]*\|([^|]*)')
    assert_solves(gmres(matrix, advised(row, remedy, tol=1e-10, value=1e-2), device), matrix)


def test_a_failure_can_be_made_to_raise(device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        advised(page("statuses.md"), r"`(warnings\.simplefilter.*?)`", warnings=warnings)
        with pytest.raises(kg.ConvergenceWarning):
            kg.CG(A, maxiter=1, device=device).solve(B)


def test_ilut_can_give_complete_factors(device):
    keywords = advised_keywords(page("preconditioners.md"), "`(drop_tol=0)` with a large")
    M = kg.ILUT(fill_factor=1000, **keywords).build(P, device)
    assert_close(M @ np.ones(1600), spla.spsolve(P, np.ones(1600)), 1e-11)


def test_multigrid_on_a_scaled_matrix(device):
    D = sp.diags_array(10 ** np.random.default_rng(0).uniform(-1, 1, 1600))
    matrix, b = sp.csr_array(D @ P @ D), D @ np.ones(1600)
    keywords = advised_keywords(page("multigrid.md"), r"`(near_nullspace=1 /.*?)`", D=D)
    told, plain = (
        kg.CG(matrix, preconditioner=options, device=device).solve(b)
        for options in (kg.AMG(**keywords), kg.AMG())
    )
    assert told.iterations < plain.iterations / 2
    assert_close(told.x, spla.spsolve(matrix, b), 1e-6)


def test_a_plot_is_saved_through_its_axes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advised(page("experiments.md"), r"`(ax\.figure\.savefig.*?)`", ax=kg.CG(A).solve(B).plot())
    assert (tmp_path / "residual.pdf").read_bytes().startswith(b"%PDF")
