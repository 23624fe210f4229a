"""Colours, permutations, triangles and graphs of blocks, against their definitions."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.sparse.blocks import block_graph
from tests.support import arrow, dominant, host, tridiagonal

SHUFFLE = np.random.default_rng(0).permutation(900)
MATRICES = {
    "no rows": sp.csr_array((0, 0)),
    "no entries": sp.csr_array((6, 6)),
    "chain": tridiagonal(7002),
    "grid": kg.gallery.poisson((9, 10, 11)),
    "shuffled grid": kg.gallery.poisson((30, 30))[SHUFFLE][:, SHUFFLE],
    "full stencil": kg.gallery.diffusion((9, 8, 7), full=True),
    "blocks": kg.gallery.elasticity((4, 5, 3)),
    "random": dominant(1500, "float64", hermitian=True),
    "a long row": arrow(300),
    "a very long row": arrow(1200),
    **{f"{n} colours": sp.csr_array(np.ones((n, n))) for n in (63, 66)},
}


@pytest.fixture
def backend(device):
    backend = backends.get(device)
    with backend.active():
        yield backend


@pytest.fixture(params=MATRICES)
def A(request):
    return sp.csr_array(MATRICES[request.param]).sorted_indices()


def stored(backend, A):
    return StoredMatrix("A", A).to_csr(backend)


def numbered(A):
    """Each entry's value is its position, counted from 1."""
    return sp.csr_array((np.arange(1, A.nnz + 1), A.indices, A.indptr), A.shape)


def assert_pattern(csr, expected, has_positions=True):
    expected = sp.csr_array(expected).sorted_indices()
    assert np.array_equal(host(csr.indptr), expected.indptr)
    assert np.array_equal(host(csr.indices), expected.indices)
    assert not has_positions or np.array_equal(host(csr.values) + 1, expected.data)


def test_colors_are_those_of_the_greedy_pass(A, backend):
    colors = np.zeros(A.shape[0], int)
    for row, columns in enumerate(np.split(A.indices, A.indptr[1:])[:-1]):
        taken = set(colors[columns[columns < row]])
        colors[row] = min(set(range(len(taken) + 1)) - taken)
    order, position, bounds = backend.color_order(stored(backend, A))
    assert np.array_equal(host(order), np.argsort(colors, kind="stable"))
    assert np.array_equal(host(position), np.argsort(host(order)))
    assert bounds == (0, *np.cumsum(np.bincount(colors)))


def test_an_entry_with_no_mirror_can_clash(backend):
    assert backend.color_order(stored(backend, sp.triu(tridiagonal(500)))) is None


def test_permutation(A, backend):
    order = np.random.default_rng(1).permutation(A.shape[0]).astype(np.int32)
    orders = map(backend.adopt, (order, np.argsort(order).astype(np.int32)))
    assert_pattern(backend.permute(stored(backend, A), *orders), numbered(A)[order][:, order])


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("lower", [False, True])
def test_triangles(A, lower, strict, backend):
    for first in (0, A.shape[0] // 3):
        rest = numbered(A)[first:, first:]
        expected = sp.tril(rest, -int(strict)) if lower else sp.triu(rest, int(strict))
        assert_pattern(backend.triangle(stored(backend, A), lower, strict, first), expected)


def test_graph_of_blocks(A, backend):
    owners = sp.kron(sp.eye_array(A.shape[0] // 3), np.ones((3, 1)), "csr")
    expected = owners.T @ numbered(A) @ owners
    assert_pattern(block_graph(backend, stored(backend, A), 3), expected, has_positions=False)
    is_full = backend.graph_of_full_blocks(stored(backend, A), 3) is not None
    assert is_full == (9 * expected.nnz == A.nnz)


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 1, 4, 5], [0, 1, 3, 4], [1, 2, 4, 5]])
def test_rows_of_the_right_length_need_not_be_full_blocks(columns, backend):
    dense = np.kron([[1, 1, 0], [0, 1, 0], [0, 0, 1]], np.ones((2, 2)))
    dense[1] = np.isin(np.arange(6), columns)
    is_full = backend.graph_of_full_blocks(stored(backend, dense), 2) is not None
    assert is_full == (columns == [0, 1, 2, 3])


def test_bandwidth(A, backend):
    rows, columns = numbered(A).nonzero()
    assert backend.bandwidth(stored(backend, A)) == abs(rows - columns).max(initial=0)


@pytest.mark.parametrize(
    ("middle", "odd_one", "expected"),
    [
        (3, 3, (True, True)),
        (-3, -3, (True, True)),
        (3, -3, (False, True)),
        (3, 1.9, (True, False)),
        (3, 0, (False, False)),
    ],
)
def test_diagonal_traits(middle, odd_one, expected, dtype, backend):
    A = tridiagonal(999, middle=middle).astype(dtype)
    A[700, 700] = odd_one
    A.eliminate_zeros()
    assert backend.diagonal_traits(stored(backend, A), 1.0) == expected
