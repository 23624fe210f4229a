"""What set-up code asks of a back end, against SciPy: sparse products and their kin."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.arrays import MAX_ENTRIES, Csr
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
    return sp.csr_array(tuple(map(host, (csr.values, csr.indices, csr.indptr))), (csr.n, csr.width))


UNEVEN = np.arange(3001) % 7 * (1 + 40 * (np.arange(3001) % 500 == 3))
FACTORS = {
    "grid": lambda: [kg.gallery.poisson((31, 32, 33))] * 2,
    "one entry a row": lambda: (scattered(777, 50, 1), scattered(50, 9, 1)),
    "uneven": lambda: (scattered(3001, 3001, UNEVEN), scattered(3001, 700, UNEVEN[::-1])),
    "few long rows": lambda: (scattered(13, 9000, 2500), scattered(9000, 160, 20)),
    "a million columns": lambda: (scattered(300, 400, 30), scattered(400, 1_000_003, 25)),
    "hub": lambda: (arrow(30_000), scattered(30_000, 4000, 3)),
    "full": lambda: (np.ones((70, 90)), np.ones((90, 600))),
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
        first, second = (backend.product_values(left, right, pattern) for _ in range(2))
        assert host(first).tobytes() == host(second).tobytes()
        assert abs(to_scipy(pattern.with_values(first)) - A @ B).max() <= 1e-12
        transposed = to_scipy(backend.transpose(left))
        assert transposed.has_sorted_indices
        assert (transposed != A.T).nnz == 0


@pytest.mark.parametrize("length", [0, 1, 4095, 4097, 5_000_001])
def test_prefix_sum(length, device):
    backend, counts = backends.get(device), np.random.default_rng(0).integers(9, size=length)
    with backend.active():
        totals, total = backend.prefix_sum(backend.adopt(counts, np.int32))
    assert np.array_equal(host(totals), np.append(0, counts.cumsum()))
    assert total == counts.sum()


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
