"""Jacobi, ILU(0) and IC(0) against their definitions."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import krylovgpu as kg
from tests.support import assert_close, dominant, host, on, random_values, residual, tridiagonal

ILU0, IC0 = kg.ILU0(ordering="natural"), kg.IC0(ordering="natural")
NEEDS_SHIFT = np.array([[5, -3, 0, 3], [-3, 5, -3, 0], [0, -3, 5, -3], [3, 0, -3, 5]])


def with_full_line(A, line):
    """Row and column `line` filled in, under a diagonal that still dominates."""
    n = A.shape[0]
    spoke = sp.coo_array((np.full(n, 0.01), (np.full(n, line), np.arange(n))), (n, n))
    return sp.csr_array(A + spoke + spoke.T + sp.diags_array(spoke.sum(axis=1)), dtype=A.dtype)


@pytest.mark.parametrize("line", [None, 0, 60, 119])
@pytest.mark.parametrize("options", [ILU0, IC0], ids=repr)
def test_factors_reproduce_the_matrix_on_its_pattern(options, line, dtype, device):
    A = dominant(120, dtype, hermitian=options is IC0, per_row=6)
    A = A if line is None else with_full_line(A, line)
    M = options.build(on(device, A))
    L, U, dense = host(M.L).toarray(), host(M.U).toarray(), A.toarray()
    tolerance = 50 * np.finfo(dtype).eps
    assert np.array_equal(L != 0, np.tril(dense) != 0)
    assert np.array_equal(U != 0, np.triu(dense) != 0)
    assert_close((L @ U)[dense != 0], dense[dense != 0], tolerance)
    assert np.array_equal(L, U.conj().T) if options is IC0 else (L.diagonal() == 1).all()
    assert np.array_equal(host(M.permutation), np.arange(120))
    r = random_values((120, 2), dtype)
    assert_close(M @ on(device, r), np.linalg.solve(L @ U, r), tolerance)


def test_jacobi_divides_by_the_diagonal(dtype, device):
    A, r = dominant(30, dtype, hermitian=False), random_values(30, dtype)
    assert_close(kg.Jacobi().build(A, device) @ r, r / A.diagonal(), 1e-6)


def test_stored_zeros_make_room_for_fill(device):
    dense = dominant(12, "float64", hermitian=False).toarray()
    full = sp.csr_array((dense.ravel(), np.tile(np.arange(12), 12), 12 * np.arange(13)))
    M = ILU0.build(full, device)
    assert_close((M.L @ M.U).toarray(), dense, 1e-14)


@pytest.mark.parametrize(
    ("options", "matrix", "row", "kind"),
    [
        (ILU0, [[0, 1], [1, 0]], 0, "structural"),
        (ILU0, [[1, 1, 0], [1, 1, 1], [0, 1, 1]], 1, "numerical"),
        (ILU0, [[1, 1], [1, 1]], 1, "numerical"),
        (ILU0, [[1, 0, 0], [0, 1e-200, 1e200], [0, 1e200, 1]], 2, "numerical"),
        (IC0, [[1, 1], [1, 0]], 1, "structural"),
        (IC0, [[1, 0], [0, -1]], 1, "negative"),
        (kg.IC0(shift=0), [[1, 1], [1, 1]], 1, "numerical"),
        (kg.IC0(shift=0), NEEDS_SHIFT, 3, "negative"),
        (kg.Jacobi(), [[1, 1], [1, 0]], 1, "structural"),
        (kg.Jacobi(), sp.csr_array(([1.0, 0], [0, 1], [0, 1, 2])), 1, "numerical"),
    ],
)
def test_zero_pivot(options, matrix, row, kind, device):
    with pytest.raises(kg.ZeroPivotError, match=f"row {row}") as caught:
        options.build(matrix, device)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.row, error.kind) == (row, kind)
        assert isinstance(error, np.linalg.LinAlgError)


def test_ic0_shifts_its_diagonal_and_says_so(device):
    solver = kg.CG(NEEDS_SHIFT, preconditioner=IC0, device=device)
    result = solver.solve(np.ones(4))
    assert_close(result.x, np.linalg.solve(NEEDS_SHIFT, np.ones(4)), 1e-7)
    assert "shifted the diagonal" in result.notes[0]
    solver.update(NEEDS_SHIFT + 10 * np.eye(4))
    assert solver.solve(np.ones(4)).notes == ()


def test_given_shift_is_relative_to_the_diagonal(device):
    M = kg.IC0(shift=0.5).build(NEEDS_SHIFT, device)
    assert (M.L @ M.U).diagonal() == pytest.approx(np.full(4, 7.5))


@pytest.mark.parametrize(
    ("built", "solved"), [("f4", "f8"), ("f8", "f4"), ("f8", "c16"), ("f4", "c16")]
)
@pytest.mark.parametrize("options", [kg.Jacobi(), IC0], ids=repr)
def test_built_preconditioner_serves_other_value_types(options, built, solved, device):
    A, b = kg.gallery.diffusion((12, 12)), random_values(144, solved)
    M = options.build(A.astype(built), device)
    borrowed, own = (kg.CG(A, dtype=solved, preconditioner=P).solve(b) for P in (M, options))
    assert abs(borrowed.iterations - own.iterations) <= 2
    assert_close(M @ b, options.build(A.astype(solved)) @ b, 1e-5)


def test_built_preconditioner_serves_scipy_and_cupy(device):
    library = scipy.sparse.linalg
    if device == "cuda":
        import cupyx.scipy.sparse.linalg as library
    A, b = tridiagonal(200), np.ones(200)
    M = IC0.build(A, device)
    x, info = library.cg(on(device, A), on(device, b), M=M, maxiter=3, rtol=1e-9)
    assert info == 0
    assert residual(A, x, b) <= 1e-9


def test_options_are_immutable_checked_and_readable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        IC0.shift = 1
    with pytest.raises(kg.InputError, match="ordering must be one of"):
        kg.ILU0(ordering="natrual")
    with pytest.raises(kg.InputError, match="shift"):
        kg.IC0(shift=-1)
    assert repr(kg.IC0(shift=0.1)) == "IC0(shift=0.1)"
