"""Triangular plans against dense substitution."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import arrow, assert_close, dominant, on, random_values, tridiagonal


@pytest.fixture(
    params=[
        ("cpu", "native"),
        pytest.param(("cuda", "native"), marks=pytest.mark.gpu),
        pytest.param(("cuda", "cusparse"), marks=pytest.mark.gpu),
    ],
    ids="-".join,
)
def where(request):
    return dict(zip(["device", "method"], request.param, strict=True))


@pytest.mark.parametrize("block", [None, 5])
@pytest.mark.parametrize("transpose", ["N", "T", "C"])
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("lower", [True, False])
def test_agrees_with_dense_substitution(lower, unit, transpose, block, dtype, where):
    A, B = dominant(70, dtype, hermitian=False) / 4, random_values((70, 3), dtype)
    plan = kg.TriangularPlan(
        A.tobsr((block, block)) if block else A, lower, unit, transpose, **where
    )
    expected = scipy.linalg.solve_triangular(A.toarray(), B, transpose, lower, unit)
    tolerance = 50 * np.finfo(dtype).eps
    assert_close(plan.solve(on(where["device"], B)), expected, tolerance)
    assert_close(plan.solve(B[:, 1]), expected[:, 1], tolerance)


def wide_levels(n):
    rows = np.repeat(np.arange(n // 4, n), 3)
    columns = np.random.default_rng(0).integers(rows // (n // 4) * (n // 4))
    return sp.coo_array((np.full(len(rows), 0.2), (rows, columns)), (n, n)) + sp.eye_array(n)


LARGE = {
    "grid": lambda: kg.gallery.diffusion((30, 70, 60)),
    "27 points": lambda: kg.gallery.diffusion((24, 25, 26), full=True),
    "cloud": lambda: kg.gallery.cloud(20_000),
    "chain": lambda: tridiagonal(5000, -1, 3, -1),
    "wide levels": lambda: wide_levels(40_000) + wide_levels(40_000).T,
    "long row": lambda: arrow(5000),
    "blocks": lambda: kg.gallery.elasticity((5, 40, 30)).tobsr((3, 3)),
}


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("name", LARGE)
def test_large_triangles_before_and_after_an_update(name, lower, where):
    A = LARGE[name]()
    plan = kg.TriangularPlan(A, lower, **where)
    for matrix in (A, A + sp.eye_array(A.shape[0])):
        plan.update(matrix)
        T = (sp.tril if lower else sp.triu)(matrix)
        for shape in [(), (1,), (5,), (2,)]:
            b = random_values((A.shape[0], *shape), "float64")
            y = plan.solve(b)
            assert_close(T @ y, b, 1e-13)
        assert where["method"] == "cusparse" or plan.solve(b).tobytes() == y.tobytes()


@pytest.mark.parametrize("side", [30, 75])  # a GPU marks large ones in a launch of their own
def test_no_solve_sees_the_unknowns_of_an_earlier_one(side, where):
    T = sp.tril(kg.gallery.poisson((side,) * 3))
    plan = kg.TriangularPlan(T, **where)
    for seed in range(5):
        b = random_values(T.shape[0], "float64", seed)
        assert_close(T @ plan.solve(b), b, 1e-13)


def test_cpu_shares_wide_levels_among_threads_and_leaves_chains_to_one():
    for name, threaded in {"grid": True, "wide levels": True, "chain": False}.items():
        (solve,) = kg.TriangularPlan(LARGE[name](), device="cpu")._solves.values()
        assert (solve.solver._schedule is not None) == threaded, name


@pytest.mark.parametrize("ordering", ["natural", "multicolor"])
def test_nan_of_any_bits_passes_through_the_kernels(ordering, dtype, device):
    A = kg.gallery.diffusion((40, 40), full=True).astype(dtype)
    M = kg.ILU0(ordering=ordering).build(A, device)
    r = np.ones(1600, dtype)
    expected = M @ r
    r[:1].view(np.uint8)[:] = 255  # what the GPU's kernels use to mark an unknown as awaited
    assert np.isnan(M @ r)[[0, 1, 40, 41]].all()
    assert np.array_equal(M @ np.ones_like(r), expected)


@pytest.mark.gpu
def test_waiting_kernels_finish_on_a_busy_gpu():
    import cupy

    A, b = LARGE["grid"](), np.ones(126_000)

    def solve_repeatedly(_):
        with cupy.cuda.Stream(non_blocking=True):
            plan = kg.TriangularPlan(A, method="native", device="cuda")
            return {plan.solve(np.column_stack([b] * 8))[:, 0].tobytes() for _ in range(10)}

    load = cupy.ones(2**26)
    with cupy.cuda.Stream(non_blocking=True) as stream, ThreadPoolExecutor(4) as pool:
        answers = pool.map(solve_repeatedly, range(4))
        for _ in range(500):
            cupy.sin(load, out=load)
        assert len(set().union(*answers)) == 1
        stream.synchronize()


def test_unit_diagonal_ignores_what_is_stored(where):
    strict, b = sp.tril(tridiagonal(8), -1), np.ones(8)
    for T in (strict, strict + 7 * sp.eye_array(8), strict.tobsr((2, 2))):
        y = kg.TriangularPlan(T, unit_diagonal=True, **where).solve(b)
        assert list(y) == list(range(1, 9))
    empty = kg.TriangularPlan(sp.csr_array((8, 8)), unit_diagonal=True, **where)
    assert np.array_equal(empty.solve(b), b)


@pytest.mark.parametrize("lower", [True, False])
def test_nothing_in_the_other_triangle_matters(lower, device):
    A, b = tridiagonal(6), np.ones(6)
    T = (sp.tril if lower else sp.triu)(A)
    A[(1, 2) if lower else (2, 1)] = np.nan
    expected = kg.TriangularPlan(A, lower, device=device).solve(b)
    plan = kg.TriangularPlan(2 * T, lower, device=device)
    plan.update(A)
    assert np.array_equal(plan.solve(b), expected)
    assert_close(T @ expected, b, 1e-15)


@pytest.mark.parametrize("columns", [(), (3,)])
def test_each_solve_checks_its_own_b(columns, where):
    # A chain of levels keeps a GPU busy long after the host has queued its work.
    T = sp.tril(tridiagonal(5_000))
    plan, good = kg.TriangularPlan(T, **where), np.ones((5_000, *columns))
    bad = good.copy()
    bad[-1] = np.inf
    for _ in range(3):
        with pytest.raises(kg.InputError, match=r"b\[4999(, 0)?\] is inf"):
            plan.solve(on(where["device"], bad))
        assert_close(plan.solve(on(where["device"], T @ good)), good, 1e-13)


def test_wider_b_is_not_cut_down(device):
    T, b = sp.tril(dominant(30, "float32", hermitian=False)), random_values(30, "complex128")
    plan = kg.TriangularPlan(T, device=device)
    assert_close(T @ plan.solve(b), b, 1e-14)
    plan.update(2 * T)
    assert_close(2 * T @ plan.solve(b), b, 1e-14)


@pytest.mark.parametrize(("lower", "transpose"), [(True, "N"), (False, "N"), (True, "T")])
def test_levels_of_a_grid_are_its_antidiagonals(lower, transpose, device):
    A = kg.gallery.poisson((7, 5))
    assert kg.TriangularPlan(A, lower, transpose=transpose, device=device).levels == 7 + 5 - 1


def test_singular_triangle_is_refused_at_analysis(device):
    T = tridiagonal(5)
    T[3, 3] = 0
    for kind in ("numerical", "structural"):
        with pytest.raises(kg.ZeroPivotError, match="unit_diagonal") as caught:
            kg.TriangularPlan(T, device=device)
        assert (caught.value.row, caught.value.kind) == (3, kind)
        T.eliminate_zeros()


def test_bad_arguments(device):
    T = tridiagonal(3)
    with pytest.raises(kg.InputError, match="transpose"):
        kg.TriangularPlan(T, transpose="H", device=device)
    with pytest.raises(kg.InputError, match="method"):
        kg.TriangularPlan(T, method="fast", device=device)
    with pytest.raises(kg.InputError, match=r"b\[1\] is nan"):
        kg.TriangularPlan(T, device=device).solve([1, np.nan, 1])
