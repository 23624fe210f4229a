"""What set-up code asks of a back end, against SciPy: sparse products and their kin."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.arrays import MAX_ENTRIES, Csr, Scales
from krylovgpu.backends.protocol import Relaxation
from tests.support import arrow, assert_close, host, random_values


def scattered(rows, columns, lengths, seed=0):
    rng = np.random.default_rng(seed)
    at = np.repeat(np.arange(rows), lengths)
    entries = (np.ones(len(at)), (at, rng.integers(columns, size=len(at))))
    return sp.coo_array(entries, (rows, columns)).tocsr()


def with_random_values(pattern, dtype):
    A = sp.csr_array(pattern)
    A.data = random_values(A.nnz, dtype, seed=A.nnz)
    return A


def adopt(backend, A):
    indptr, indices = (backend.adopt(a, np.int32) for a in (A.indptr, A.indices))
    return Csr(indptr, indices, backend.adopt(A.data), columns=A.shape[1])


def to_scipy(csr):
    arrays = tuple(map(host, (csr.values, csr.indices, csr.indptr)))
    if csr.values.ndim == 1:
        return sp.csr_array(arrays, (csr.n, csr.width))
    return sp.bsr_array(arrays, (csr.n * csr.block[0], csr.width * csr.block[1])).tocsr()


def with_random_blocks(backend, pattern, block, dtype):
    A = sp.csr_array(pattern)
    return adopt(backend, A).with_values(
        backend.adopt(random_values((A.nnz, *block), dtype, A.nnz))
    )


UNEVEN = np.arange(3001) % 7 * (1 + 40 * (np.arange(3001) % 500 == 3))
FACTORS = {
    "grid": lambda: [kg.gallery.poisson((31, 32, 33))] * 2,
    "one entry a row": lambda: (scattered(777, 50, 1), scattered(50, 9, 1)),
    "uneven": lambda: (scattered(3001, 3001, UNEVEN), scattered(3001, 700, UNEVEN[::-1])),
    "few long rows": lambda: (scattered(13, 9000, 2500), scattered(9000, 160, 20)),
    "a million columns": lambda: (scattered(300, 400, 30), scattered(400, 1_000_003, 25)),
    "hub": lambda: (arrow(30_000), scattered(30_000, 4000, 3)),
    "full": lambda: (np.ones((70, 90)), np.ones((90, 600))),
    "long rows among many": lambda: (
        scattered(5000, 900, 3 + 300 * (np.arange(5000) % 997 == 0)),
        scattered(900, 6000, 5),
    ),
    "dense rows": lambda: (scattered(4200, 300, 6), scattered(300, 700, 70)),
    "no entries": lambda: (scattered(40, 30, 3), scattered(30, 20, 0)),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FACTORS)
def test_sparse_product(name, dtype, device):
    A, B = (with_random_values(factor, dtype) for factor in FACTORS[name]())
    expected, backend = abs(A) @ abs(B), backends.get(device)
    expected.sort_indices()
    with backend.active():
        left, right = adopt(backend, A), adopt(backend, B)
        pattern = backend.product_pattern(left, right, MAX_ENTRIES)
        assert np.array_equal(host(pattern.indptr), expected.indptr)
        assert np.array_equal(host(pattern.indices), expected.indices)
        assert backend.product_pattern(left, right, expected.nnz - 1) is None
        # Many rows of R, so that both products take both ways on a GPU.
        sums = with_random_values(scattered(min(A.shape[0], 4500), A.shape[0], 2), dtype)
        R, limits = adopt(backend, sums), (expected.nnz, MAX_ENTRIES)
        first, second = (backend.triple_product(R, left, right, limits) for _ in range(2))
        assert host(first.values).tobytes() == host(second.values).tobytes()
        assert to_scipy(first).has_canonical_format
        assert first.nnz == (abs(sums) @ expected).nnz
        assert abs(to_scipy(first) - sums @ (A @ B)).max() <= 2e-12
        assert backend.triple_product(R, left, right, (expected.nnz, first.nnz - 1)) is None
        transposed = to_scipy(backend.transpose(left))
        assert transposed.has_sorted_indices
        assert (transposed != A.T).nnz == 0


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("sizes", [(3, 3, 6), (6, 3, 6), (6, 6, 6), (1, 1, 4), (5, 2, 7)])
def test_product_and_transpose_of_blocks(sizes, dtype, device):
    backend = backends.get(device)
    with backend.active():
        left = with_random_blocks(
            backend, scattered(301, 200, np.arange(301) % 11), sizes[:2], dtype
        )
        right = with_random_blocks(
            backend, scattered(200, 90, np.arange(200) % 23), sizes[1:], dtype
        )
        product = backend.block_product(
            left, right, backend.product_pattern(left, right, MAX_ENTRIES)
        )
        assert abs(to_scipy(product) - to_scipy(left) @ to_scipy(right)).max() <= 1e-12
        assert (to_scipy(backend.transpose(right)) != to_scipy(right).T).nnz == 0


@pytest.mark.parametrize("length", [0, 1, 4095, 4097, 5_000_001])
def test_empty_pattern(length, device):
    backend, counts = backends.get(device), np.random.default_rng(0).integers(9, size=length)
    with backend.active():
        pattern = backend.empty_pattern(backend.adopt(counts, np.int32), 9)
    assert np.array_equal(host(pattern.indptr), np.append(0, counts.cumsum()))
    assert pattern.nnz == counts.sum()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [1, 16, 45, 130])
def test_dense_inverse(n, dtype, device):
    backend, A = backends.get(device), random_values((n, n), dtype) + 3 * n**0.5 * np.eye(n)
    with backend.active():
        inverse = backend.invert(backend.adopt(A), False)
        assert backend.invert(backend.adopt(0 * A), False) is None
    expected = np.linalg.inv(A)
    assert_close(inverse.values, expected, 1e-12)
    assert inverse[1:] == pytest.approx((abs(expected).sum(), abs(expected).max()))


@given(data=st.data())
def test_canonical_means_valid_sorted_and_finite(data, device):
    n = data.draw(st.integers(0, 5))
    A = scattered(n, max(n, 1), data.draw(st.lists(st.integers(0, 4), min_size=n, max_size=n)) or 0)
    indptr, indices, values = arrays = A.indptr.astype("i4"), A.indices.astype("i4"), A.data
    spoilt = arrays[data.draw(st.integers(0, 2))]
    if len(spoilt):
        wrong = [np.nan, np.inf, 0] if spoilt is values else [-(2**31), *range(-1, 9), 2**31 - 1]
        spoilt[data.draw(st.integers(0, len(spoilt) - 1))] = data.draw(st.sampled_from(wrong))
    bounds = indptr.tolist()
    rows = [[-1, *indices[first:end].tolist(), n] for first, end in pairwise(bounds)]
    expected = (
        (bounds[0], bounds[-1]) == (0, len(indices))
        and bounds == sorted(bounds)
        and all(row == sorted(set(row)) for row in rows)
        and np.isfinite(values).all()
    )
    backend = backends.get(device)
    with backend.active():
        assert backend.is_canonical(Csr(*map(backend.adopt, arrays))) == expected


SHAPES = {
    "square, sliced": lambda: kg.gallery.poisson((200, 201)),
    "square, a long row": lambda: arrow(20_000),
    "tall": lambda: scattered(40_001, 3000, 4),
    "wide": lambda: scattered(301, 40_000, 150),
}


@pytest.mark.parametrize("name", SHAPES)
def test_relaxation(name, dtype, device):
    A, backend = with_random_values(SHAPES[name](), dtype), backends.get(device)
    (n, width), tolerance = A.shape, 200 * np.finfo(dtype).eps
    x, (b, weights, old) = random_values(width, dtype), random_values((3, n), dtype, seed=1)
    keep = 1.5 if n == width else 0.0
    with backend.active():
        matrix, (out, raw) = (
            backend.matrix(adopt(backend, A)),
            backend.xp.full((2, n), np.nan, dtype),
        )
        matrix.relax(backend.adopt(x), out, Relaxation())
        assert_close(out, A @ x, tolerance)
        backend.assign(out, old)
        how = Relaxation(backend.adopt(b), backend.adopt(weights), raw, 0.75, keep, -0.5)
        matrix.relax(backend.adopt(x), out, how)
        assert_close(raw, b - A @ x, tolerance)
        expected = 0.75 * weights * (b - A @ x) + keep * np.resize(x, n) - 0.5 * old
        assert_close(out, expected, tolerance)


@pytest.mark.parametrize("name", SHAPES)
def test_values_are_scaled_and_narrowed_as_they_are_stored(name, device):
    A, backend = with_random_values(SHAPES[name](), "float64"), backends.get(device)
    rows, columns = (random_values(size, "float64") for size in A.shape)
    with backend.active():
        scales = Scales(backend.adopt(rows), backend.adopt(columns))
        stored = to_scipy(backend.matrix(adopt(backend, A), np.dtype("float32"), scales).to_csr())
    assert stored.dtype == "float32"
    assert abs(stored - sp.diags_array(rows) @ A @ sp.diags_array(columns)).max() < 1e-5


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("block", [(3, 3), (3, 6), (6, 3), (2, 2), (1, 4), (7, 5)])
def test_relaxation_by_blocks(block, width, dtype, device):
    backend, tolerance = backends.get(device), 200 * np.finfo(dtype).eps
    with backend.active():
        bsr = with_random_blocks(backend, scattered(203, 203, np.arange(203) % 19), block, dtype)
        A, keep = to_scipy(bsr), 1.5 * (block[0] == block[1])
        blocks = random_values((203, block[0], block[0]), dtype)
        weights = backend.adopt(blocks.reshape(-1, block[0]).T.copy())
        given = [
            random_values((size, width), dtype, k).squeeze()
            for k, size in enumerate([*A.shape, A.shape[0]])
        ]
        b, x, out, raw = vectors = [
            backend.vector_block(len(each), width, dtype) for each in [*given, given[0]]
        ]
        for vector, values in zip(vectors, given, strict=False):
            backend.assign(vector, values)
        matrix = backend.block_matrix(bsr, np.dtype(dtype))
        matrix.relax(x, out, Relaxation(b, weights, raw, 0.75, keep, -0.5))
        t = given[0] - A @ given[1]
        assert_close(raw, t, tolerance)
        kept = keep * given[1] if keep else 0
        assert_close(
            out, 0.75 * scipy.linalg.block_diag(*blocks) @ t + kept - 0.5 * given[2], tolerance
        )
        matrix.relax(x, out, Relaxation())
        assert_close(out, A @ given[1], tolerance)
