"""Preconditioners against their definitions, their pivots, and their use by others."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import krylovgpu as kg
from tests.support import (
    PRECONDITIONERS,
    assert_close,
    dominant,
    on,
    random_values,
    residual,
    tridiagonal,
)

ILU0, IC0 = kg.ILU0(ordering="natural"), kg.IC0(ordering="natural")
NEEDS_SHIFT = np.array([[5, -3, 0, 3], [-3, 5, -3, 0], [0, -3, 5, -3], [3, 0, -3, 5]])


def test_absolute_jacobi_is_definite(dtype, device):
    A = np.array([[-2, 0, 3, 0], [0, 4, 2, 0], [3, 2, 0, 0], [0, 0, 0, 0]], dtype)
    M = kg.Jacobi(absolute=True).build(A * (1j if A.dtype.kind == "c" else 1), device)
    assert_close(M @ np.ones(4, dtype), 1 / np.array([2, 4, 9 / 2 + 4 / 4, 1]), 1e-6)


def test_jacobi_divides_by_the_diagonal(dtype, device):
    A, r = dominant(30, dtype, hermitian=False), random_values(30, dtype)
    assert_close(kg.Jacobi().build(A, device) @ r, r / A.diagonal(), 1e-6)


@pytest.mark.parametrize("size", [1, 3, 7, 64])
def test_block_jacobi_solves_with_the_diagonal_blocks(size, dtype, device):
    A, r = random_values((100, 100), dtype), random_values(100, dtype, seed=1)
    A[3, 3] *= size == 1  # needs pivoting
    blocks = A * np.equal.outer(*[np.arange(100) // size] * 2)
    z = kg.BlockJacobi(size).build(A, device) @ r
    assert_close(blocks @ z, r, 1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("n", "stride"), [(1, 1), (2, 1), (3, 1), (50, 1), (50, 7), (50, 99)])
def test_tridiagonal_solves_with_three_bands(n, stride, dtype, device):
    A, r = random_values((n, n), dtype), random_values(n, dtype, seed=1)
    A[0, 0] *= n <= stride  # needs pivoting
    distance = abs(np.subtract.outer(np.arange(n), np.arange(n)))
    z = kg.Tridiagonal(stride).build(A, device) @ r
    assert_close(A * np.isin(distance, [0, stride]) @ z, r, 1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("weights", "stride"), [((1, 1e4), 1), ((1e4, 1), 60)])
def test_lines_along_the_strong_axis_tame_anisotropy(weights, stride, device):
    A = sp.kronsum(weights[1] * tridiagonal(60), weights[0] * tridiagonal(60))
    b = random_values(3600, "float64")
    lines, points = (
        kg.CG(A, preconditioner=M, device=device).solve(b)
        for M in (kg.Tridiagonal(stride), kg.Jacobi())
    )
    assert residual(A, lines.x, b) <= 1e-8
    assert lines.iterations < points.iterations / 10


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
        (kg.BlockILU0(2), np.kron([[1, 1], [1, 0]], np.eye(2)), 2, "structural"),
        (kg.BlockILU0(2), np.diag([1, 1, 1, 0]), 3, "numerical"),
        (kg.BlockIC0(2, shift=0), np.kron(NEEDS_SHIFT, np.eye(2)), 6, "negative"),
        (kg.BlockIC0(4, shift=0), np.diag([1, 1, -1, 1]), 2, "negative"),
        (
            kg.BlockJacobi(2),
            np.kron(np.eye(2), np.ones((2, 2))) + np.diag([1, 1, 0, 0]),
            3,
            "numerical",
        ),
        (kg.Tridiagonal(2), np.diag([1, 0, 1, 1]), 1, "numerical"),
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


@pytest.mark.parametrize("ordering", ["natural", "multicolor", "rcm"])
@pytest.mark.parametrize("kind", [kg.ILU0, kg.IC0, kg.BlockILU0, kg.BlockIC0])
def test_zero_pivot_is_in_the_callers_numbering(kind, ordering, device):
    A = sp.kron(kg.gallery.poisson((4, 4)), [[2, 1], [1, 2]]).tocsr()
    A.data[(A.indices == 13) | (A.tocoo().row == 13)] = 0
    with pytest.raises(kg.ZeroPivotError, match=r"boost|definite") as caught:
        kind(ordering=ordering).build(A, device)
    assert (caught.value.row, caught.value.kind) == (13, "numerical")


@pytest.mark.parametrize("kind", [kg.ILU0, kg.BlockILU0])
@pytest.mark.parametrize(
    ("matrix", "pivots"),
    [
        ([[0, 1], [1, 0]], [0.5, -2]),
        ([[1, 1], [1, 1]], [1, 0.5]),
        ([[1, 1, 0], [1, 1 - 2**-20, 1], [0, 1, 1]], [1, 0.5, -1]),
    ],
)
def test_boost_replaces_small_and_missing_pivots(kind, matrix, pivots, dtype, device):
    blocks = {"block_size": len(matrix)} if kind is kg.BlockILU0 else {}
    M = kind(boost=(1e-3, 0.5), **blocks).build(np.array(matrix, dtype), device)
    assert list(M.U.diagonal()) == pivots
    assert M.notes == (f"boosted 1 of {len(pivots)} pivots to 0.5",)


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
@pytest.mark.parametrize("options", [kg.Jacobi(), kg.IC0(ordering="multicolor")], ids=repr)
def test_built_preconditioner_serves_other_value_types(options, built, solved, device):
    A, b = kg.gallery.diffusion((12, 12)), random_values(144, solved)
    M = options.build(A.astype(built), device)
    borrowed, own = (kg.CG(A, dtype=solved, preconditioner=P).solve(b) for P in (M, options))
    assert abs(borrowed.iterations - own.iterations) <= 2
    assert_close(M @ b, options.build(A.astype(solved)) @ b, 1e-5)


@pytest.mark.parametrize("name", list(PRECONDITIONERS)[1:])
def test_built_preconditioner_serves_scipy_and_cupy(name, device):
    library = scipy.sparse.linalg
    if device == "cuda":
        import cupyx.scipy.sparse.linalg as library
    A, b = dominant(200, "float64", hermitian=True), np.ones(200)
    M = PRECONDITIONERS[name].build(A, device)
    steps = kg.CG(A, preconditioner=M).solve(b).iterations
    x, info = library.cg(on(device, A), on(device, b), M=M, maxiter=steps + 2, rtol=1e-8)
    assert info == 0
    assert residual(A, x, b) <= 1e-8
    assert library.gmres(on(device, A), on(device, b), M=M)[1] == 0


@pytest.mark.parametrize("name", list(PRECONDITIONERS)[1:])
def test_rmatvec_is_the_adjoint_and_follows_updates(name, device):
    A = dominant(60, "complex128", hermitian="ic0" in name)
    M, identity = PRECONDITIONERS[name].build(A, device), np.eye(60)
    assert scipy.sparse.linalg.bicg(A, np.ones(60), M=M)[1] == 0
    M.update(2 * A)
    assert_close(M.rmatvec(identity), (M @ identity).conj().T, 1e-6)


def test_options_are_immutable_checked_and_readable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        IC0.shift = 1
    with pytest.raises(kg.InputError, match="ordering must be one of"):
        kg.ILU0(ordering="natrual")
    with pytest.raises(kg.InputError, match="shift"):
        kg.IC0(shift=-1)
    for kind, bad in [
        (kg.ILU0, {"boost": 1e-8}),
        (kg.ILU0, {"boost": (1e-8, 0)}),
        (kg.IC0, {"precision": "half"}),
        (kg.BlockIC0, {"block_size": 33}),
        (kg.BlockJacobi, {"block_size": 0}),
        (kg.Tridiagonal, {"stride": -1}),
    ]:
        with pytest.raises(kg.InputError, match=next(iter(bad))):
            kind(**bad)
    assert repr(kg.BlockILU0(3, ordering="rcm")) == "BlockILU0(block_size=3, ordering='rcm')"
    assert repr(kg.IC0(shift=0.1)) == "IC0(shift=0.1)"
