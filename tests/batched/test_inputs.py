"""What `kg.solve_batch` takes, and what it refuses."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from tests.batched.support import JACOBI, family, member, on_full_pattern, solve
from tests.inputs.support import JaxOn, TorchOn
from tests.support import arrow, assert_close, host, on, random_values, tridiagonal

A = tridiagonal(4)
VALUES, B = np.outer([1.0, 2, 3], A.data), np.ones((3, 4))
EXACT = np.outer([1, 1 / 2, 1 / 3], [2, 3, 3, 2])


@pytest.mark.parametrize("copies", [1, 3])
def test_values_follow_the_order_in_which_the_pattern_is_stored(device, copies):
    tidy, rng = arrow(45), np.random.default_rng(0)
    # Each entry is cut into shares, and the last row also stores a zero.
    extra = np.append(np.arange(tidy.nnz), rng.integers(tidy.nnz, size=(copies - 1) * tidy.nnz))
    shares = rng.uniform(0.5, 1, (2, len(extra)))
    shares /= np.array([np.bincount(extra, each) for each in shares])[:, extra]
    rows, columns = np.append(tidy.tocoo().row[extra], 44), np.append(tidy.indices[extra], 0)
    order = np.lexsort([rng.random(len(rows)), rows])
    values = np.column_stack([tidy.data[extra] * shares, [0, 0]])[:, order] * [[1], [2]]
    pattern = sp.csr_array(tidy.shape)
    pattern.indptr, pattern.indices = np.searchsorted(rows[order], np.arange(46)), columns[order]
    pattern.data = np.full(len(rows), np.nan)
    b, before = random_values((2, 45), "float64"), values.copy()
    batch = solve(device, pattern, values, b, "cg")
    assert_close(batch.x, np.linalg.solve(tidy.toarray(), b.T).T / [[1], [2]], 1e-7)
    assert np.array_equal(values, before)
    assert np.array_equal(pattern.indices, columns[order])


def test_strided_and_read_only_arrays_and_lists(device):
    solver = kg.Krylov("cg", device=device)
    for values, b in [
        (np.asfortranarray(VALUES), np.broadcast_to(1.0, (3, 4))),
        (VALUES.astype(int).tolist(), B.astype(int).tolist()),
    ]:
        x = kg.solve_batch(on(device, A), values, b, solver=solver).x
        assert type(x) is np.ndarray
        assert_close(x, EXACT, 1e-8)


@pytest.mark.parametrize("face", [TorchOn, JaxOn])
def test_other_libraries_get_their_own_arrays_back(device, face):
    library = face(device)
    values, b = library.array(VALUES.astype("float32")), library.array(B.astype("float32"))
    pattern, solver = library.matrix(A.astype("float32")), kg.Krylov("cg", JACOBI)
    batch = kg.solve_batch(pattern, values, b, b, solver=solver)
    assert batch.device.startswith(device)
    assert_close(library.host(batch.x), EXACT, 1e-4)
    assert library.host(kg.solve_batch(pattern, values[:0], b[:0]).x).shape == (0, 4)


@pytest.mark.parametrize(
    ("of_values", "of_b", "of_x0", "asked", "expected"),
    [
        ("float32", "float64", "float32", None, "float64"),
        ("float32", "float32", "float64", None, "float32"),
        ("float64", "complex64", "float64", None, "complex128"),
        ("float32", "float32", "complex128", None, "complex64"),
        ("float32", "float32", "float32", "float64", "float64"),
        ("float64", "float32", "float32", "float32", "float32"),
    ],
)
def test_promotion(device, of_values, of_b, of_x0, asked, expected):
    """`solve` holds each residual against the values as they were given."""
    pattern, values, _ = family(45, of_values, hermitian=True)
    b, x0 = random_values((5, 45), of_b), random_values((5, 45), of_x0)
    batch = solve(device, pattern, values, b, "cg", x0=x0, dtype=asked)
    assert batch.x.dtype == expected
    assert batch.converged.all()


@pytest.mark.parametrize(("count", "n"), [(0, 4), (3, 0), (0, 0)])
def test_empty_batches(device, count, n):
    pattern = sp.eye_array(n, format="csr")
    batch = solve(device, pattern, np.ones((count, n)), np.ones((count, n)), "gmres")
    assert batch.x.shape == (count, n)
    assert batch.status.tolist() == ["converged"] * count
    assert batch.iterations.tolist() == batch.residual.tolist() == [0] * count
    assert batch.method in repr(batch)


def test_a_pattern_with_no_entries(device):
    batch = solve(device, sp.csr_array((3, 3)), np.ones((2, 0)), [[1, 2, 3], [0, 0, 0]], "cg", None)
    assert batch.status.tolist() == ["indefinite", "converged"]


def test_the_default_solver_needs_no_symmetry_and_no_diagonal(device):
    for matrix in (tridiagonal(6, -1, 4, -2), sp.csr_array([[0.0, 2], [-2, 0]])):
        b = np.eye(matrix.shape[0])[:1]
        x = kg.solve_batch(matrix, on(device, matrix.data[None]), b).x
        assert_close(matrix @ x[0], b[0], 1e-8)
    with pytest.raises(kg.ZeroPivotError) as caught:
        kg.solve_batch(matrix, matrix.data[None], b, solver=kg.Krylov("gmres", JACOBI))
    assert (caught.value.row, caught.value.kind) == (0, "structural")


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize(
    ("name", "place"), [("values", r"values\[1, 3\], its A\[1, 1\],"), ("b", None), ("x0", None)]
)
def test_a_number_that_is_not_finite_is_named(device, name, place, bad):
    arrays = {"values": VALUES.copy(), "b": B.copy(), "x0": B.copy()}
    arrays[name][1:, 3] = bad
    place = place or rf"{name}\[1, 3\]"
    with pytest.raises(kg.InputError, match=f"in member 1, {place} is {bad}; it must be finite"):
        kg.solve_batch(A, **{key: on(device, array) for key, array in arrays.items()})


def test_values_that_leave_the_range_are_named(device):
    with pytest.raises(kg.InputError, match=r"member 2, values\[2, 0\].* range of float32"):
        solve(device, A, VALUES * [[1], [1], [1e60]], B.astype("float32"), "cg", dtype="float32")
    twice = sp.csr_array(([1.0, 1.0], [0, 0], [0, 2]), (1, 1))
    with pytest.raises(kg.InputError, match=r"member 1, the duplicates of A\[0, 0\] add up to inf"):
        solve(device, twice, [[1, 1], [1e308, 1e308]], [[1], [1]], "cg")


def test_cg_refuses_a_member_that_is_not_hermitian(device):
    values = VALUES.copy()
    values[0, 1] *= 1 + 1e-14
    values[2, 4] = -3.001
    with pytest.raises(kg.InputError, match=r"member 2, A\[1, 2\] is -3.001 and A\[2, 1\] is -3"):
        solve(device, A, values, B, "cg")
    assert solve(device, A, values, B, "cg", check=False).converged.all()
    with pytest.raises(kg.InputError, match=r"member 0, A\[0, 0\] is .*, which is not real"):
        solve(device, A, VALUES + 1j * (A.data > 0), B, "cg")
    lower = sp.tril(A, format="csr")
    with pytest.raises(kg.InputError, match=r"A\[1, 0\] is -1.0 and A\[0, 1\] is not stored"):
        solve(device, lower, [lower.data], B[:1], "cg")


def _with_index(index):
    pattern = member(A, A.data)
    pattern.indices[2] = index
    return pattern


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pattern": A.tocsc()}, "must be a CSR matrix.* is csc"),
        ({"pattern": A.toarray()}, "must be a CSR matrix.* is dense"),
        ({"pattern": A[:3]}, "square"),
        ({"pattern": _with_index(4)}, "entry 2 of pattern has the column index 4"),
        ({"values": A.data}, r"values has shape \(10,\).*\(count, 10\)"),
        ({"values": VALUES[:, 1:]}, "pattern has 10 stored entries"),
        ({"values": VALUES.astype(str)}, "values holds values of type"),
        ({"b": B.T}, r"b has shape \(4, 3\).*\(count, 4\)"),
        ({"b": B[:2]}, "values has 3 rows and b has 2"),
        ({"x0": B[:1]}, "values has 3 rows and x0 has 1"),
        ({"solver": "cg"}, "must be a kg.Krylov"),
        ({"solver": kg.Krylov("minres")}, "takes CG, BiCGStab and GMRES, with Jacobi"),
        ({"solver": kg.Krylov("cg", kg.IC0())}, "or no preconditioner, not .*IC0"),
        ({"solver": kg.Krylov("cg", kg.Jacobi(absolute=True))}, "not .*absolute=True"),
        ({"solver": kg.Krylov("cg", nullspace="constant")}, "no nullspace"),
        ({"solver": kg.Krylov("cg", warm_start=2)}, "warm_start.*x0"),
        ({"solver": kg.Krylov("cg", device="gpu")}, "device must be"),
        ({"values": 1j * VALUES, "solver": kg.Krylov(dtype="float64")}, "imaginary part"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(kg.InputError, match=message):
        kg.solve_batch(**{"pattern": A, "values": VALUES, "b": B} | changes)


@pytest.mark.gpu
def test_the_answer_goes_to_the_device_of_b():
    pattern, values = on_full_pattern([[2]])
    solver = kg.Krylov("cg", device="cpu")
    batch = kg.solve_batch(pattern, on("cuda", values), on("cuda", np.ones((1, 1))), solver=solver)
    assert (batch.device, host(batch.x).item()) == ("cpu", 0.5)
    assert not isinstance(batch.x, np.ndarray)
