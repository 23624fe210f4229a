"""Our kernels and cuSPARSE's routines, against the CPU's factors and against each other."""

import time

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.experiments.config.plan import read_plan
from tests.preconditioners.ilu.test_factorizations import FORMS, build, with_full_line
from tests.support import assert_close, dominant, random_values, tridiagonal

ORDERS = ["natural", "multicolor"]
# Blocks whose second pivot is what the name says.
FAULTS = {
    "zero": [[4, 2, 0], [2, 1, 0], [0, 0, 5]],
    "negative": [[1, 2, 0], [2, 1, 0], [0, 0, 1]],
    "missing": [[1, 1, 0], [1, 0, 0], [0, 0, 1]],
    "overflow": [[1e-200, 1e200, 0], [1e200, 1, 0], [0, 0, 1]],
}


@pytest.fixture(params=["native", "cusparse"])
def routine(request):
    return request.param


def assert_same_factors(ours, theirs, tolerance):
    for a, b in [(ours.L, theirs.L), (ours.U, theirs.U)]:
        assert np.array_equal(a.indices, b.indices)
        assert_close(a.data, b.data, tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_each_method_gives_the_factors_of_the_cpu(form, order, routine, dtype):
    A = dominant(600, dtype, hermitian="ic0" in form, per_row=6)
    gpu = build(form, A, "cuda", ordering=order, method=routine)
    assert f"method='{routine}'" in repr(gpu)
    assert_same_factors(gpu, build(form, A, "cpu", ordering=order), 20 * np.finfo(dtype).eps)


@pytest.mark.gpu
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("size", [2, 5, 8, 17])
@pytest.mark.parametrize("kind", [kg.BlockILU0, kg.BlockIC0])
def test_blocks_of_any_size(kind, size, order):
    A = dominant(40 * size, "float64", hermitian=kind is kg.BlockIC0, per_row=1)
    A = sp.csr_array(A.multiply(sp.kron(dominant(40, "f8", True, 1, 2) != 0, np.ones((size,) * 2))))
    A += sp.kron(kg.gallery.diffusion((5, 8), full=True), np.eye(size) + 1 / size)
    gpu, cpu = (kind(size, ordering=order).build(A, device) for device in ("cuda", "cpu"))
    assert_same_factors(gpu, cpu, 1e-14)


@pytest.mark.gpu
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_our_factors_repeat_bit_for_bit(form, order):
    """With enough rows to be sorted into levels."""
    A = kg.gallery.diffusion((27, 28, 25), full=True)
    M = build(form, A, "cuda", ordering=order)
    assert_same_factors(M, build(form, A, "cpu", ordering=order), 1e-14)
    first = M.L.data
    M.update(A)
    assert M.L.data.tobytes() == first.tobytes()


def outcome(form, A, device, **options):
    try:
        build(form, A, device, **options, **{"shift": 0} if "ic0" in form else {})
    except kg.ZeroPivotError as error:
        return error.row, error.kind, str(error)
    return None


@pytest.mark.gpu
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("form", FORMS)
def test_each_method_names_the_pivot_that_the_cpu_does(form, fault, order, routine):
    block = sp.csr_array(np.array(FAULTS[fault], float))
    A = sp.block_diag([tridiagonal(300), block, tridiagonal(30), block], "csr")
    expected = outcome(form, A, "cpu", ordering=order)
    assert outcome(form, A, "cuda", ordering=order, method=routine) == expected


def test_a_pivot_that_cancels_exactly_is_zero(dtype, device):
    with pytest.raises(kg.ZeroPivotError, match="row 1 is zero"):
        kg.ILU0().build(np.array([[49, 49], [49, 49]], dtype), device)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", ["ilu0", "bilu0"])
def test_boost_replaces_small_pivots_before_they_are_used(form, order, routine, dtype, device):
    value = 2j if np.dtype(dtype).kind == "c" else -2
    block = [[0, 1, 0], [1, 1, 1], [0, 1, 3]]
    A = sp.block_diag([sp.csr_array(np.array(block))] * 50, "csr", dtype)
    M = build(form, A, device, ordering=order, method=routine, boost=(1e-3, value))
    boosted = (A + sp.diags_array(np.tile([value, 0, 0], 50), dtype=None)).toarray()
    assert_close((M.L @ M.U).toarray(), boosted[M.permutation][:, M.permutation], 1e-6)
    assert M.notes[-1].startswith("boosted 50 of 150")


@pytest.mark.parametrize("line", [0, 1001, 2099])
@pytest.mark.parametrize("form", FORMS)
def test_a_full_row_and_column(form, line, device):
    A = with_full_line(dominant(2100, "float64", hermitian="ic0" in form, per_row=1), line)
    M = build(form, A, device, ordering="multicolor")
    permuted = A[M.permutation][:, M.permutation]
    entries = permuted.nonzero()
    assert_close((M.L @ M.U)[entries], permuted[entries], 1e-14)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [kg.ILU0, kg.IC0])
def test_full_rows_take_no_quadratic_time(kind):
    def seconds(n):
        A = with_full_line(with_full_line(kg.gallery.poisson((n // 100, 100)), 0), n // 2)
        began = time.perf_counter()
        kind(ordering="multicolor").build(A, "cuda")
        return time.perf_counter() - began

    seconds(10_000)
    assert seconds(160_000) < 64 * seconds(10_000)


@pytest.mark.parametrize("kind", [kg.ILU0, kg.IC0])
def test_two_colors_take_the_same_steps_by_each_method(kind, routine, device):
    A, b = kg.gallery.diffusion((11, 12)), random_values(132, "float64")
    ours, theirs = (
        kg.CG(A, preconditioner=kind(ordering="multicolor", method=method), device=where).solve(b)
        for method, where in [(routine, device), ("cusparse", "cpu")]
    )
    assert_close(np.array(ours.history[:10]), np.array(theirs.history[:10]), 1e-12)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("options", [kg.ILU0, kg.IC0])
def test_a_reduced_system_fails_as_the_whole_factors_do(options, fault, device):
    A = sp.block_diag([tridiagonal(30), sp.csr_array(np.array(FAULTS[fault], float))], "csr")
    M = options(ordering="multicolor", **{"shift": 0} if options is kg.IC0 else {})
    outcomes = []
    for make in (M.build, lambda A, device: kg.CG(A, preconditioner=M, device=device)):
        try:
            outcomes.append(make(A, device) and None)
        except kg.ZeroPivotError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("csrilu02", kg.ILU0(method="cusparse")),
        ("csric02", kg.IC0(method="cusparse")),
        ("bsrilu02", kg.BlockILU0(method="cusparse")),
        ("bsric02", kg.BlockIC0(method="cusparse")),
        ("ilu0", kg.ILU0()),
    ],
)
def test_the_names_of_cusparse_mean_its_routines(name, options):
    assert kg.Krylov("gmres", name).preconditioner == options
    problem = {"gallery": "poisson", "shape": [3, 3]}
    entries = [name, {"type": name, "method": "native"}]
    plan = read_plan({"problems": problem, "solvers": "gmres", "preconditioners": entries})
    plain, changed = (case.preconditioner.made() for case in plan.cases)
    assert (plain, changed) == (options, type(options)(method="native"))


def test_an_unknown_method_is_refused():
    with pytest.raises(kg.InputError, match=r"method must be .*'native'"):
        kg.IC0(method="csric02")


@pytest.mark.parametrize("n", [0, 3, 333])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_a_diagonal_matrix_has_nothing_to_eliminate(form, order, n, device):
    diagonal = 1.0 + np.arange(n)
    M = build(form, sp.diags_array(diagonal).tocsr(), device, ordering=order)
    M.update(sp.diags_array(2 * diagonal).tocsr())
    assert_close(M @ diagonal, np.full(n, 0.5), 1e-14)
