"""Incomplete factors against their definition, in every ordering, block size and precision."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.sparse import ordering
from tests.support import assert_close, dominant, host, on, random_values, residual, tridiagonal

FORMS = {
    "ilu0": (kg.ILU0, 1),
    "ic0": (kg.IC0, 1),
    "bilu0": (kg.BlockILU0, 3),
    "bic0": (kg.BlockIC0, 3),
}


def build(form, A, device="auto", **options):
    kind, block = FORMS[form]
    return kind(*[block] * (block > 1), **options).build(A, device)


def with_full_line(A, line):
    """Row and column `line` filled in, under a diagonal that still dominates."""
    n = A.shape[0]
    spoke = sp.coo_array((np.full(n, 0.01), (np.full(n, line), np.arange(n))), (n, n))
    return sp.csr_array(A + spoke + spoke.T + sp.diags_array(spoke.sum(axis=1)), dtype=A.dtype)


@pytest.mark.parametrize("line", [None, 60])
@pytest.mark.parametrize("order", ["natural", "multicolor", "rcm"])
@pytest.mark.parametrize("form", FORMS)
def test_factors_reproduce_the_matrix_on_its_pattern(form, order, line, dtype, device):
    cholesky, block = "ic0" in form, FORMS[form][1]
    A = dominant(120, dtype, hermitian=cholesky)
    A = A if line is None else with_full_line(A, line)
    M = build(form, on(device, A), ordering=order)
    L, U, permutation = host(M.L).toarray(), host(M.U).toarray(), host(M.permutation)
    assert sorted(permutation) == list(range(120))
    assert (order == "natural") == (list(permutation) == list(range(120)))
    assert (np.diff(permutation.reshape(-1, block)) == 1).all()

    dense = A.toarray()[permutation][:, permutation]
    blocks = dense.reshape(120 // block, block, -1, block).any(axis=(1, 3))
    pattern = np.kron(blocks, np.ones((block, block), bool))
    tolerance = 50 * np.finfo(dtype).eps
    assert not L[~np.tril(pattern)].any()
    assert not U[~np.triu(pattern)].any()
    assert_close((L @ U)[pattern], dense[pattern], tolerance)
    assert np.array_equal(L, U.conj().T) if cholesky else (L.diagonal() == 1).all()
    r = random_values((120, 2), dtype)
    assert_close(
        (M @ on(device, r))[permutation], np.linalg.solve(L @ U, r[permutation]), tolerance
    )


@pytest.mark.gpu
@pytest.mark.parametrize("order", ["natural", "multicolor", "rcm"])
@pytest.mark.parametrize("form", FORMS)
def test_devices_give_the_same_factors(form, order, dtype):
    A = dominant(6000, dtype, hermitian="ic0" in form)
    cpu, gpu = (build(form, A, device, ordering=order) for device in ("cpu", "cuda"))
    assert np.array_equal(cpu.permutation, gpu.permutation)
    for ours, theirs in [(cpu.L, gpu.L), (cpu.U, gpu.U)]:
        assert np.array_equal(ours.indices, theirs.indices)
        assert_close(ours.data, theirs.data, 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("size", [2, 7, 32])
@pytest.mark.parametrize("kind", [kg.BlockILU0, kg.BlockIC0])
def test_block_tridiagonal_factors_are_exact(kind, size, device):
    coupling = random_values((size, size), "float64")
    A = sp.kron(tridiagonal(9), coupling @ coupling.T + np.eye(size), "bsr")
    b = random_values(9 * size, "float64")
    result = kg.CG(A, preconditioner=kind(ordering="natural"), device=device).solve(b)
    assert (result.converged, result.iterations) == (True, 1)
    assert result.notes == (f"found {size}×{size} blocks",)


def test_stored_zeros_make_room_for_fill(device):
    dense = dominant(12, "float64", hermitian=False).toarray()
    full = sp.csr_array((dense.ravel(), np.tile(np.arange(12), 12), 12 * np.arange(13)))
    M = kg.ILU0().build(full, device)
    assert_close((M.L @ M.U).toarray(), dense, 1e-14)


@pytest.mark.parametrize(
    ("A", "size"),
    [
        (kg.gallery.elasticity((8, 8, 8)), 3),
        (sp.kron(kg.gallery.poisson((20, 20)), np.ones((6, 6)) + np.eye(6), "csr"), 6),
        (kg.gallery.poisson((24, 24)), 1),
        (kg.gallery.diffusion((12, 12, 12), full=True), 1),
    ],
)
def test_block_size_is_detected(A, size, device):
    assert f"block_size={size}," in repr(kg.BlockILU0().build(A, device))


def test_block_size_must_divide_the_rows(device):
    with pytest.raises(kg.InputError, match="block_size=3 does not divide the 10 rows"):
        kg.BlockILU0(3).build(tridiagonal(10), device)


@pytest.mark.parametrize("form", FORMS)
def test_single_precision_factors_serve_a_double_precision_solve(form, device):
    A, b = 1e60 * kg.gallery.diffusion((30, 30)), random_values(900, "float64")
    single, full = (build(form, A, device, precision=p) for p in ("single", "full"))
    assert 1e-10 < np.linalg.norm(single @ b - full @ b) / np.linalg.norm(full @ b) < 1e-5
    results = [kg.CG(A, preconditioner=M, rtol=1e-12).solve(b) for M in (single, full)]
    assert residual(A, results[0].x, b) <= 1e-12
    assert abs(results[0].iterations - results[1].iterations) <= 2


@pytest.mark.parametrize(
    ("shape", "options", "single"),
    [
        ((320, 320), kg.IC0(), True),
        ((320, 320), kg.ILU0(ordering="multicolor"), True),
        ((320, 320), kg.IC0(ordering="natural"), False),
        ((320, 320), kg.IC0(precision="full"), False),
        ((102_400,), kg.IC0(), False),
        ((32, 32), kg.IC0(ordering="multicolor"), False),
    ],
)
def test_automatic_precision(shape, options, single, device):
    M = options.build(kg.gallery.poisson(shape), device)
    assert ("precision='single'" in repr(M)) == single
    assert any("single precision" in note for note in M.notes) == single


@pytest.mark.parametrize(
    ("A", "colors"),
    [
        (kg.gallery.poisson((70, 60, 50)), 2),
        (kg.gallery.diffusion((9, 8, 7), full=True), 8),
        (sp.triu(kg.gallery.poisson((9, 9))), 2),
        (np.ones((150, 150)), 150),
        (dominant(5000, "float64", hermitian=False), None),
    ],
)
def test_no_entry_joins_two_rows_of_one_color(A, colors, device):
    backend = backends.get(device)
    with backend.active():
        order, _, bounds = ordering.multicolor(backend, StoredMatrix("A", A).to_csr(backend))
    color = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))[np.argsort(host(order))]
    rows, columns = A.nonzero()
    assert (color[rows] != color[columns])[rows != columns].all()
    assert colors in (None, len(bounds) - 1)


def test_many_colors_apply_their_own_factors_time_after_time(dtype, device):
    A = kg.gallery.diffusion((9, 10, 11), full=True).astype(dtype)
    M = kg.ILU0(ordering="multicolor").build(A, device)
    order, product = M.permutation, M.L @ M.U
    for r in random_values((3, A.shape[0]), dtype):
        assert_close(product @ (M @ r)[order], r[order], 1000 * np.finfo(dtype).eps)


@pytest.mark.gpu
def test_ctrl_c_between_the_two_triangles_does_no_harm(monkeypatch):
    from krylovgpu.backends.cuda import substitution

    A, launches = kg.gallery.diffusion((9, 10, 11), full=True), []
    plain = substitution.Substitution._by_waiting_in_place

    def interruptible(solver):
        steps = plain(solver)

        def wait(*arguments):
            launches.append(solver)
            if len(launches) == 4:
                raise KeyboardInterrupt
            steps.wait(*arguments)

        return steps._replace(wait=wait)

    monkeypatch.setattr(substitution.Substitution, "_by_waiting_in_place", interruptible)
    M, (r, other) = kg.IC0(ordering="multicolor").build(A, "cuda"), random_values((2, 990), "f8")
    expected = M @ r
    with pytest.raises(KeyboardInterrupt):
        M @ other
    assert (M @ r).tobytes() == expected.tobytes()


def test_more_colors_than_launches(device):
    A = dominant(150, "float64", hermitian=True, per_row=1000)
    M = kg.IC0(ordering="multicolor").build(A, device)
    assert kg.CG(A, preconditioner=M).solve(np.ones(150)).iterations == 1


@pytest.mark.parametrize(
    ("A", "chosen"),
    [
        (kg.gallery.poisson((9, 9, 9)), "natural"),
        (kg.gallery.poisson((10, 10, 10)), "multicolor"),
        (kg.gallery.elasticity((7, 7, 7)), "multicolor"),
        (kg.gallery.convection(10), "multicolor"),
        (kg.gallery.convection(10).T, "multicolor"),
        (kg.gallery.convection(10) - sp.eye_array(1000) / 10, "natural"),
        (tridiagonal(1000), "natural"),
        (tridiagonal(1000, -1, 3, -1), "multicolor"),
    ],
)
def test_automatic_ordering(A, chosen, device, monkeypatch):
    monkeypatch.setattr(backends.get(device), "multicolor_from_rows", 1000)
    result = kg.GMRES(A, preconditioner=kg.ILU0(), restart=99, device=device).solve(
        np.ones(A.shape[0])
    )
    assert result.method.endswith(f"ILU0(ordering='{chosen}')")
    assert A.shape[0] < 1000 or result.notes[0].startswith(f"chose {chosen} ordering")


def test_automatic_ordering_falls_back_from_a_zero_pivot(device, monkeypatch):
    monkeypatch.setattr(backends.get(device), "multicolor_from_rows", 10)
    # By colours, row 2 keeps its pivot of 1, which leaves row 3 with 1 − 1.
    corner = tridiagonal(4, 1, 1, 1) + sp.diags_array([1.0, 3, 0, 0])
    A = sp.block_diag([corner, kg.gallery.poisson((20, 20))])
    with pytest.raises(kg.ZeroPivotError):
        kg.ILU0(ordering="multicolor").build(A, device)
    assert "met a zero pivot" in kg.ILU0().build(A, device).notes[0]


def test_reordered_preconditioner_serves_other_patterns_and_operators(device):
    A, b = kg.gallery.diffusion((20, 20), full=True), random_values(400, "float64")
    M = kg.IC0(ordering="multicolor").build(4 * kg.gallery.poisson((20, 20)), device)
    operator = aslinearoperator(A)
    operator._matvec = on(device, A).dot
    stored, free = (kg.CG(system, preconditioner=M).solve(b) for system in (A, operator))
    assert stored.iterations == free.iterations < kg.CG(A).solve(b).iterations
    assert residual(A, stored.x, b) <= 1e-8
