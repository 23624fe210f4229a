"""ILUT, and the matching that it shares with ILU0."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import krylovgpu as kg
from krylovgpu.sparse.matching import scale_and_match
from tests.auto.support import rescaled, shuffled
from tests.support import (
    assert_close,
    dominant,
    host,
    is_single,
    on,
    random_values,
    residual,
    tridiagonal,
)

EXACT = kg.ILUT(drop_tol=0, fill_factor=1e9)
MATCHED = {
    "ilut": kg.ILUT(),
    "ilu0": kg.ILU0(matching=True),
    "ilu0-multicolor": kg.ILU0(matching=True, ordering="multicolor"),
    "block_ilu0-rcm": kg.BlockILU0(2, matching=True, ordering="rcm"),
}


@pytest.fixture(params=list(MATCHED))
def matched(request):
    return MATCHED[request.param]


def scattered(n, density, seed):
    rng = np.random.default_rng(seed)
    return (
        (rng.random((n, n)) < density)
        * rng.choice([-1, 1], (n, n))
        * 10 ** rng.uniform(-4, 4, (n, n))
    )


def product_and_target(M, A):
    rows, columns = host(M.row_permutation), host(M.permutation)
    return (host(M.L) @ host(M.U)).toarray(), A.toarray()[rows][:, columns]


@settings(max_examples=60)
@given(n=st.integers(1, 25), density=st.floats(0.1, 0.6), seed=st.integers(0, 1000))
def test_the_matching_is_as_good_as_a_dense_assignment(n, density, seed):
    dense = scattered(n, density, seed)
    A = sp.csr_array(dense)
    if sp.csgraph.structural_rank(A) < n:
        with pytest.raises(kg.ZeroPivotError, match="structurally singular"):
            scale_and_match(A, A.dtype, "test")
        return
    rows, columns = scale_and_match(A, A.dtype, "test")
    octaves = np.log2(abs(dense), out=np.full((n, n), -np.inf), where=dense != 0)
    best = octaves[linear_sum_assignment(octaves, maximize=True)].sum()
    assert octaves[rows.order].trace() >= best - n / 8  # costs are rounded
    scaled = abs(rows.scales[:, None] * dense[rows.order] * columns.scales)
    assert scaled.diagonal().min() >= 0.5
    assert scaled.max() <= 2.5


def test_without_dropping_it_is_the_inverse(dtype, device):
    A, b = shuffled(dominant(60, dtype, hermitian=False)), random_values(60, dtype)
    M, tolerance = EXACT.build(on(device, A)), 1e-4 if is_single(dtype) else 1e-12
    assert_close(M @ b, np.linalg.solve(A.toarray(), b), tolerance)
    assert_close(M.rmatvec(b), np.linalg.solve(A.toarray().conj().T, b), tolerance)
    assert_close(*product_and_target(M, A), tolerance)
    assert M.L.dtype == M.U.dtype == dtype


def test_the_factors_are_those_that_are_applied(matched, device):
    A = rescaled(shuffled(dominant(80, "complex128", hermitian=False)), decades=2)
    M, identity = matched.build(A, device), np.eye(80)
    product, target = product_and_target(M, A)
    assert np.array_equal(M.L.diagonal(), np.ones(80))
    assert sp.triu(M.L, 1).nnz == sp.tril(M.U, -1).nnz == 0
    assert_close((M @ identity)[M.permutation][:, M.row_permutation], np.linalg.inv(product), 1e-9)
    assert_close(M.rmatvec(identity), (M @ identity).conj().T, 1e-9)
    if isinstance(matched, kg.ILU0):
        np.testing.assert_allclose(product[target != 0], target[target != 0], rtol=1e-9)


def test_without_matching_rows_and_columns_move_together(device):
    A = dominant(60, "float64", hermitian=False)
    M = kg.ILUT(0, 100, matching=False).build(A, device)
    assert np.array_equal(M.row_permutation, M.permutation)
    assert_close(*product_and_target(M, A), 1e-12)


def test_the_order_of_the_rows_and_their_units_do_not_matter(matched, device):
    A = rescaled(shuffled(kg.gallery.convection(8)), decades=4)
    B = A @ random_values((512, 3), "float64")
    result = kg.BiCGStab(A, preconditioner=matched, device=device).solve(B)
    assert max(residual(A, result.x[:, k], B[:, k]) for k in range(3)) <= 1e-8
    assert result.iterations < 30
    assert "large entries on the diagonal" in result.notes[0]


def test_the_fill_is_reported_and_follows_the_options():
    A, fills = kg.gallery.convection(10), []
    for options in [kg.ILUT(0.1), kg.ILUT(fill_factor=5), kg.ILUT(), EXACT]:
        M = options.build(A)
        fills.append((M.L.count_nonzero() + M.U.count_nonzero() - 1000) / A.nnz)
        assert M.notes[-1].startswith(f"fill {fills[-1]:.1f}:")
    assert fills == sorted(set(fills))
    assert fills[1] <= 5.5


@pytest.mark.parametrize("handed_in", [False, True])
def test_an_update_may_move_the_large_entries(matched, handed_in, device):
    first, second = (
        sp.block_diag([sp.csr_array(block)] * 20, format="csr")
        for block in ([[3.0, 1], [1, 2]], [[0.0, 1], [2, 0]])
    )
    M = matched.build(first, device) if handed_in else matched
    solver, B = kg.BiCGStab(first, preconditioner=M, device=device), random_values((40, 2), float)
    for A in (first, second, first):
        solver.update(A)
        if handed_in:
            M.update(A)
        for b in (B, B[:, 0]):
            result = solver.solve(b)
            assert result.iterations == 1
            assert residual(A, result.x, b) <= 1e-12


def test_structural_singularity_is_named_and_spoils_nothing(matched, device):
    A = tridiagonal(6)
    M = matched.build(A, device)
    before, singular = M @ np.ones(6), A.toarray()
    singular[4] = 0
    with pytest.raises(kg.ZeroPivotError, match="structurally singular") as caught:
        matched.build(singular, device)
    assert (caught.value.row, caught.value.kind) == (4, "structural")
    with pytest.raises(kg.ZeroPivotError, match="structurally singular"):
        M.update(singular)
    assert np.array_equal(M @ np.ones(6), before)


def test_a_zero_pivot_is_in_the_callers_numbering(matched, device):
    A = np.roll(np.diag([1.0, 1, 3, 4, 5, 6]), 3, axis=0)
    A[3:5, :2] = 1
    with pytest.raises(kg.ZeroPivotError) as caught:
        matched.build(A, device)
    assert caught.value.kind == "numerical"
    assert caught.value.row in (3, 4)
    assert f"row {caught.value.row} " in str(caught.value)


@pytest.mark.parametrize("options", [kg.ILUT(matching=False), kg.ILU0()])
def test_a_missing_diagonal_points_to_the_matching(options):
    with pytest.raises(kg.ZeroPivotError, match="matching=True") as caught:
        options.build([[0, 1], [1, 0]])
    assert (caught.value.row, caught.value.kind) == (0, "structural")


@settings(max_examples=60)
@given(
    n=st.integers(0, 30),
    options=st.builds(
        kg.ILUT, st.sampled_from([0, 1e-4, 1]), st.sampled_from([1, 10]), matching=st.booleans()
    ),
    single=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_matrix_gives_finite_factors_or_a_zero_pivot(n, options, single, seed):
    A = scattered(n, 0.3, seed) + np.eye(n) * (seed % 3)
    A = np.sign(A) if seed % 2 else A  # whole numbers cancel exactly
    try:
        M = options.build(A.astype("float32" if single else "float64"))
    except kg.ZeroPivotError as error:
        row = error.row
    else:
        assert np.isfinite(M.L.data).all()
        assert np.isfinite(1 / M.U.diagonal()).all()
        return
    assert 0 <= row < n


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        (kg.ILUT, {"drop_tol": -1}),
        (kg.ILUT, {"drop_tol": 2}),
        (kg.ILUT, {"fill_factor": 0.5}),
        (kg.ILUT, {"fill_factor": np.inf}),
        (kg.ILUT, {"matching": "yes"}),
        (kg.ILU0, {"matching": 1}),
    ],
)
def test_options_are_checked(kind, bad):
    with pytest.raises(kg.InputError, match=next(iter(bad))):
        kind(**bad)
