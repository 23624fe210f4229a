"""Each back end's matrix product, in every layout, against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.arrays import widened
from krylovgpu.inputs.matrices import StoredMatrix
from tests.support import arrow, assert_close, dominant, host, random_values, residual


def with_row_lengths(lengths, reach=None):
    n, rng = len(lengths), np.random.default_rng(0)
    rows = np.repeat(np.arange(n), lengths)
    columns = np.clip(rows + rng.integers(-(reach or n), reach or n, len(rows)), 0, n - 1)
    return sp.coo_array((np.ones(len(rows)), (rows, columns)), (n, n)).tocsr()


def ragged(n, most):
    return np.random.default_rng(1).integers(most // 3, most, n) * (np.arange(n) % 17 != 3)


def at_offsets(n, *offsets, kept=1.0):
    band = sp.diags_array(np.ones(len(offsets)), offsets=offsets, shape=(n, n)).tocsr()
    band.data *= np.random.default_rng(2).random(band.nnz) < kept
    band.eliminate_zeros()
    return band


def with_reach(*offsets):
    return at_offsets(70_001, *offsets) + with_row_lengths(ragged(70_001, 13), reach=500)


# The pattern, and the layout that a GPU should choose for it.
PATTERNS = {
    "small": (lambda: with_row_lengths(ragged(77, 9)), "csr"),
    "full": (lambda: sp.csr_array(np.ones((300, 300))), "csr"),
    "narrow band": (lambda: with_row_lengths(ragged(50_021, 13), reach=500), "short"),
    "widest narrow band": (lambda: with_reach(-32767, 32767), "short"),
    "narrowest wide band": (lambda: with_reach(32768), "int"),
    "grid": (lambda: kg.gallery.diffusion((40, 41, 42)), "diagonals"),
    "far diagonals": (lambda: at_offsets(70_001, -69_000, 0, 40_000), "diagonals"),
    "diagonals with gaps": (lambda: at_offsets(70_001, *range(-9, 9), kept=0.7), "diagonals"),
    "scattered": (lambda: with_row_lengths(ragged(50_021, 13)), "int"),
    "arrow": (lambda: arrow(60_000), "csr"),
    "power law": (lambda: with_row_lengths(20_000 // np.arange(40_000, 0, -1)), "csr"),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_product_sums_and_round_trip(name, dtype, device):
    make, layout = PATTERNS[name]
    A = make().tocsr().astype(dtype)
    A.data = random_values(A.nnz, dtype)
    backend, wide = backends.get(device), widened(A.dtype)
    with backend.active():
        csr = StoredMatrix("A", A).to_csr(backend)
        matrix = backend.matrix(csr.with_values(csr.values * 0))
        matrix.set_values(csr)
        assert device == "cpu" or matrix.layout == layout
        assert (host(backend.to_sparse(matrix.to_csr())) != A).nnz == 0
        for vector_type in (A.dtype, wide):
            x, w = random_values((2, A.shape[0]), vector_type, seed=1)
            y, sums = backend.xp.full(len(x), np.nan, vector_type), backend.xp.zeros(2, wide)
            matrix.bind()(backend.adopt(x), y, backend.adopt(w), sums)
            assert_close(y, A.astype(wide) @ x, 200 * np.finfo(vector_type).eps)
            y = host(y).astype(wide)
            assert_close(sums, np.array([np.vdot(w, y), np.vdot(y, y)]), 1e-12)


def test_a_very_long_row_is_solved_with_every_preconditioner(preconditioner, device):
    A, b = arrow(20_000), random_values(20_000, "float64")
    result = kg.CG(A, preconditioner=preconditioner, device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8


def test_rows_of_uneven_lengths_beside_a_grid_come_back_as_they_were_stored(dtype, device):
    """The CPU sorts the first by their length, and stores the second by diagonals."""
    parts = [dominant(3000, dtype, hermitian=False), kg.gallery.poisson((40, 40)).astype(dtype)]
    A, backend = sp.csr_array(sp.block_diag([*parts, parts[0]])), backends.get(device)
    x = random_values(A.shape[0], dtype)
    with backend.active():
        matrix = backend.matrix(StoredMatrix("A", A).to_csr(backend))
        y = backend.xp.empty(len(x), dtype)
        matrix.bind()(backend.adopt(x), y)
        stored = matrix.to_csr()
    assert_close(y, A @ x, 10 * np.finfo(dtype).eps)
    for ours, theirs in [
        (stored.indptr, A.indptr),
        (stored.indices, A.indices),
        (stored.values, A.data),
    ]:
        assert np.array_equal(host(ours), theirs)
