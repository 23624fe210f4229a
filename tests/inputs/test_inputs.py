"""Input in any form gives the same answer; bad input gives an error that names the cause."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import krylovgpu as kg
from krylovgpu.backends.cuda import probe
from tests.support import (
    arrow,
    assert_close,
    dominant,
    host,
    on,
    random_values,
    residual,
    tridiagonal,
)

A = dominant(40, "float64", hermitian=False)
B = random_values(40, "float64", seed=1)


def with_arrays(matrix, **arrays):
    """A copy whose arrays are replaced behind SciPy's back."""
    matrix = matrix.copy()
    for name, array in arrays.items():
        setattr(matrix, name, array)
    return matrix


def unsorted():
    order = np.lexsort((-A.indices, A.tocoo().row))
    return sp.csr_array((A.data[order], A.indices[order], A.indptr))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


NONCANONICAL = {
    **{name: A.asformat(name) for name in ["csc", "coo", "lil", "dok"]},
    "bsr": A.tobsr((1, 1)),
    "csr_matrix": sp.csr_matrix(A),
    "dense": A.toarray(),
    "fortran order": np.asfortranarray(A.toarray()),
    "lists": A.toarray().tolist(),
    "big-endian": A.toarray().astype(">f8"),
    "64-bit": with_arrays(A, indices=A.indices.astype("i8"), indptr=A.indptr.astype("i8")),
    "unsorted": unsorted(),
    "duplicates": sp.csr_array((np.repeat(A.data / 2, 2), np.repeat(A.indices, 2), 2 * A.indptr)),
    "strided": with_arrays(A, data=np.repeat(A.data, 2)[::2]),
    "read-only": with_arrays(A, data=read_only(A.data), indices=read_only(A.indices)),
    "spare room": with_arrays(A, data=np.append(A.data, np.nan), indices=np.append(A.indices, -1)),
}


def snapshot(matrix):
    names = ["indptr", "indices", "data"] if hasattr(matrix, "indptr") else []
    return [host(getattr(matrix, name)).tobytes() for name in names]


@pytest.mark.parametrize("form", NONCANONICAL)
def test_noncanonical_matrix_gives_the_same_bits_and_stays_untouched(form, device):
    before = snapshot(NONCANONICAL[form])
    canonical, noncanonical = (
        kg.GMRES(matrix, preconditioner=kg.ILU0(), device=device).solve(B).x
        for matrix in (A, NONCANONICAL[form])
    )
    assert noncanonical.tobytes() == canonical.tobytes()
    assert snapshot(NONCANONICAL[form]) == before


@pytest.mark.parametrize("matrix", [tridiagonal(40).todia(), tridiagonal(40).tobsr((2, 4))])
def test_banded_and_blocked_formats(matrix, device):
    assert residual(matrix, kg.CG(matrix, device=device).solve(B).x, B) <= 1e-8


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "dense", "duplicates", "array"])
def test_cupy_matrices(form, device):
    import cupy
    import cupyx.scipy.sparse as cupy_sparse

    twice = NONCANONICAL["duplicates"]
    given = {
        "dia": lambda: cupy_sparse.dia_matrix(sp.dia_matrix(A)),
        "dense": lambda: cupy.asarray(A.toarray()),
        "array": lambda: cupy_sparse.csr_array(on("cuda", A)),
        "duplicates": lambda: cupy_sparse.csr_matrix(
            tuple(map(cupy.asarray, (twice.data, twice.indices, twice.indptr))), shape=A.shape
        ),
    }.get(form, lambda: on("cuda", A).asformat(form))()
    before = snapshot(given)
    result = kg.GMRES(given, preconditioner=kg.Jacobi(), device=device).solve(cupy.asarray(B))
    assert isinstance(result.x, cupy.ndarray)
    assert residual(A, result.x, B) <= 1e-8
    assert snapshot(given) == before


def test_noncanonical_b_gives_the_same_bits_in_its_own_shape(device):
    solver = kg.GMRES(A, device=device)
    canonical = solver.solve(B).x
    strided = on(device, np.repeat(B, 2))[::2]
    for b in [strided, read_only(B), B.tolist(), B[:, None], sp.csr_array(B[:, None])]:
        x = host(solver.solve(b, x0=np.zeros(40)).x)
        assert x.shape == (b.shape if hasattr(b, "shape") else (40,))
        assert x.tobytes() == canonical.tobytes()


def test_integers_count_as_float64(method, device):
    matrix = tridiagonal(9, -50, 120, -50).astype(np.int8)
    result = method(matrix, device=device).solve(np.arange(9))
    assert_close(result.x, np.linalg.solve(matrix.toarray(), np.arange(9)), 1e-7)


@pytest.mark.parametrize(
    ("narrow", "wide"), [("f8", "c16"), ("f4", "f8"), ("c8", "f8"), ("f8", "c8")]
)
def test_wider_b_causes_one_promoted_set_up(method, preconditioner, device, narrow, wide):
    matrix, b = dominant(40, narrow, hermitian=True), random_values(40, wide)
    solver = method(matrix, preconditioner=preconditioner, device=device)
    first, second = solver.solve(b), solver.solve(b)
    assert first.x.dtype == np.result_type(narrow, wide)
    assert residual(matrix, first.x, b) <= 1e-8
    assert "promoted" in first.notes[-1]
    assert second.setup_seconds == first.setup_seconds
    assert solver.solve(random_values(40, narrow)).x.dtype == narrow
    solver.update(2 * matrix)
    assert residual(2 * matrix, solver.solve(b).x, b) <= 1e-8


def test_complex_x0_is_not_cut_down(device):
    result = kg.GMRES(A, device=device).solve(B, x0=1j * B)
    assert result.history[0] == pytest.approx(residual(A, 1j * B, B))


def test_residual_is_that_of_the_callers_matrix_not_the_rounded_one(device):
    # In single precision the diagonal rounds to 2, which moves x by a part in ten thousand.
    matrix, b = tridiagonal(100, -1, 2 + 1e-7, -1), np.ones(100, "f4")
    solver = kg.CG(matrix, dtype="float32", rtol=1e-3, device=device)
    result = solver.solve(b)
    assert result.x.dtype == "float32"
    assert result.residual == pytest.approx(residual(matrix, result.x, b), rel=1e-6)
    assert residual(matrix, solver.solve(np.ones(100), rtol=1e-10).x, b) <= 1e-10


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_values_are_located(device, bad):
    matrix, vector = tridiagonal(6), np.ones(6)
    solver = kg.CG(matrix, device=device)
    matrix[3, 2] = vector[4] = bad
    with pytest.raises(kg.InputError, match=rf"A\[3, 2\] is {bad}"):
        kg.CG(on(device, matrix), check=False)
    with pytest.raises(kg.InputError, match=rf"b\[4\] is {bad}"):
        solver.solve(on(device, vector))
    with pytest.raises(kg.InputError, match=rf"x0\[4, 1\] is {bad}"):
        solver.solve(np.ones((6, 2)), np.column_stack([np.ones(6), vector]))


def changed(array, position, value):
    array = array.astype(np.int64)
    array[position] = value
    return array


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (with_arrays(A, indices=changed(A.indices, 5, 40)), "entry 5 of A has the column index 40"),
        (with_arrays(A, indices=changed(A.indices, 5, -1)), "column index -1"),
        (with_arrays(A, indices=changed(A.indices, 5, 2**32)), "column index 4294967296"),
        (with_arrays(A.tocsc(), indices=changed(A.indices, 0, 99)), "row index 99"),
        (with_arrays(A.tocoo(), coords=(A.indices + 1, A.indices)), "row index 40"),
        (with_arrays(A.tobsr((1, 1)), indices=changed(A.indices, 0, 77)), "block column index 77"),
        (with_arrays(A, indptr=changed(A.indptr, 3, 10**6)), "indptr decreases after position 3"),
        (with_arrays(A, indptr=changed(A.indptr, -1, 10**6)), "indptr ends at 1000000"),
        (with_arrays(A, indptr=A.indptr + 1), "must start at 0"),
        (A[:, :30], r"square matrix, but has shape \(40, 30\)"),
        (np.ones(4), "square matrix"),
        ("matrix.mtx", "not str"),
        (None, "not NoneType"),
        ([[1, 2], [3]], "not an array of numbers"),
        (np.array([["a"]]), "values of type"),
        (lambda x: x, "LinearOperator"),
    ],
)
def test_bad_matrix(matrix, message, device):
    with pytest.raises(kg.InputError, match=message):
        kg.GMRES(matrix, device=device, check=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.ones(39)}, r"b has shape \(39,\), but the matrix has 40 rows"),
        ({"b": np.ones((1, 40))}, "b has shape"),
        ({"b": np.ones((40, 0))}, "b has shape"),
        ({"b": 1.0}, "b has shape"),
        ({"b": A}, "b is a sparse matrix"),
        ({"b": np.ma.masked_less(B, 0)}, "masked"),
        ({"b": np.full(40, 1e308)}, "norm of b"),
        ({"b": B, "x0": np.ones(3)}, "x0 has shape"),
        ({"b": B, "x0": np.ones((40, 2))}, "x0 has shape"),
        ({"b": B, "rtol": -1}, "rtol"),
        ({"b": B, "rtol": "1e-8"}, "rtol"),
        ({"b": B, "atol": np.nan}, "atol"),
        ({"b": B, "maxiter": 2.5}, "maxiter"),
        ({"b": B, "callback": 3}, "callback"),
    ],
)
def test_bad_solve_arguments_leave_the_solver_usable(arguments, message, device):
    solver = kg.GMRES(A, device=device)
    with pytest.raises(kg.InputError, match=message):
        solver.solve(**arguments)
    assert solver.solve(B, maxiter=1e3).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restart": 0}, "restart"),
        ({"flexible": "no"}, "flexible"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"dtype": "nonsense"}, "dtype must be"),
        ({"device": "gpu"}, "device must be"),
        ({"device": None}, "device must be"),
        ({"preconditioner": "ilu0"}, "such as kg.IC0"),
        ({"preconditioner": kg.ILU0}, r"write ILU0\(\)"),
        ({"preconditioner": splu(sp.csc_array(A))}, r"it\.solve"),
        ({"preconditioner": np.eye(3)}, "has 3 rows"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.GMRES(A, **options)


def test_dtype_never_drops_a_part_of_the_matrix(device):
    with pytest.raises(kg.InputError, match="imaginary"):
        kg.GMRES(1j * A, dtype="float64", device=device)
    with pytest.raises(kg.InputError, match=r"A\[0, 0\] is 2e\+100, too large for float32"):
        kg.GMRES(1e100 * tridiagonal(3), dtype="float32", device=device)


@pytest.mark.parametrize(
    "build",
    [
        kg.CG,
        kg.IC0().build,
        lambda A, **options: kg.GMRES(A, preconditioner=kg.IC0(), **options),
    ],
)
def test_hermitian_check(build, device):
    with pytest.raises(kg.InputError, match=r"Hermitian.*A\[0, 1\] is -2.0 and A\[1, 0\] is -1.0"):
        build(tridiagonal(9, -1, 4, -2), device=device)
    with pytest.raises(kg.InputError, match="only its lower triangle"):
        build(sp.tril(tridiagonal(9)), device=device)
    with pytest.raises(kg.InputError, match="Hermitian"):
        build(np.array([[4, 1j], [1j, 4]]), device=device)
    assert build(tridiagonal(9, -1, 4, -2), device=device, check=False).shape == (9, 9)
    rounded = tridiagonal(9, -1, 2, -1 - 1e-15).tolil()
    rounded[0, 5] = 1e-17
    assert build(rounded, device=device).shape == (9, 9)


SYMMETRIC = {
    "grid": lambda: kg.gallery.diffusion((9, 8, 7), full=True),
    "blocks": lambda: kg.gallery.elasticity((5, 4, 4)),
    "cloud": lambda: kg.gallery.cloud(500),
    "long row": lambda: arrow(600),
    "empty rows": lambda: sp.block_diag([sp.csr_array((3, 3)), tridiagonal(90), [[0]]], "csr"),
}


@pytest.mark.parametrize("name", SYMMETRIC)
def test_hermitian_check_names_the_first_entry_that_the_dense_definition_does(name, device):
    clean, rng = SYMMETRIC[name]().toarray(), np.random.default_rng(0)
    kg.CG(sp.csr_array(clean), device=device)
    stored, free = np.argwhere(clean - np.diag(np.diag(clean))), np.argwhere(clean == 0)
    above, below = (free[side(*free.T)] for side in (np.less, np.greater))
    # An entry added on each side leaves the two halves equally large.
    for spoilt in [(stored,), (above,), (below,), (above, below), (stored, below)] * 4:
        dense = clean.copy()
        for positions in spoilt:
            dense[tuple(rng.choice(positions))] += abs(clean).max()
        roots = np.sqrt(abs(np.diag(dense)))
        differs = abs(dense - dense.T) > 1e-8 * np.maximum(abs(dense), np.outer(roots, roots))
        row, column = np.argwhere(differs & (dense != 0))[0]
        with pytest.raises(kg.InputError, match=rf"but A\[{row}, {column}\] is"):
            kg.CG(sp.csr_array(dense), device=device)


def test_too_many_entries_are_refused_before_any_copy(device):
    huge = with_arrays(
        A, data=np.broadcast_to(1.0, 2**31), indices=np.broadcast_to(np.int64(0), 2**31)
    )
    with pytest.raises(kg.InputError, match=r"2,147,483,648 stored entries.*2³¹ − 1"):
        kg.CG(huge, device=device)
    with pytest.raises(kg.InputError, match="rows"):
        kg.CG(sp.coo_array((2**40, 2**40)), device=device)


def test_missing_gpu_is_a_device_error_with_a_remedy():
    remedy = "pip install|nvidia-smi" if probe.obstacle() else "the last GPU here"
    with pytest.raises(kg.DeviceError, match=remedy):
        kg.GMRES(A, device="cuda:99")


@pytest.mark.gpu
def test_automatic_device():
    small, large = tridiagonal(10), tridiagonal(200_000)
    on_gpu, on_cpu = kg.Jacobi().build(small, "cuda"), kg.Jacobi().build(large, "cpu")
    assert kg.CG(small).device == "cpu"
    assert kg.CG(large).device == "cuda:0"
    assert kg.CG(on("cuda", small)).device == "cuda:0"
    assert kg.CG(small, preconditioner=on_gpu).device == "cuda:0"
    assert kg.CG(large, preconditioner=on_cpu).device == "cpu"
    assert kg.CG(large, preconditioner=lambda r: r).device == "cpu"
    with pytest.raises(kg.InputError, match="built on cuda:0"):
        kg.CG(small, preconditioner=on_gpu, device="cpu")
