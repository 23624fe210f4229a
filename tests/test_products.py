"""Each back end's matrix product, in every layout, against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.protocol import widened
from krylovgpu.inputs.matrices import StoredMatrix
from tests.support import arrow, assert_close, host, random_values, residual


def with_row_lengths(lengths, reach=None):
    n, rng = len(lengths), np.random.default_rng(0)
    rows = np.repeat(np.arange(n), lengths)
    columns = np.clip(rows + rng.integers(-(reach or n), reach or n, len(rows)), 0, n - 1)
    return sp.coo_array((np.ones(len(rows)), (rows, columns)), (n, n)).tocsr()


def ragged(n, most):
    return np.random.default_rng(1).integers(most // 3, most, n) * (np.arange(n) % 17 != 3)


# The pattern, and the layout that a GPU should choose for it.
PATTERNS = {
    "small": (lambda: with_row_lengths(ragged(77, 9)), "CsrMatrix"),
    "full": (lambda: sp.csr_array(np.ones((300, 300))), "CsrMatrix"),
    "narrow band": (lambda: with_row_lengths(ragged(50_021, 13), reach=500), "SlicedMatrix"),
    "widest narrow band": (
        lambda: sp.diags_array([1.0, 1, 1], offsets=[-32767, 0, 32767], shape=(70_001,) * 2),
        "SlicedMatrix",
    ),
    "narrowest wide band": (
        lambda: sp.diags_array([1.0, 1], offsets=[0, 32768], shape=(70_001,) * 2),
        "SlicedMatrix",
    ),
    "grid": (lambda: kg.gallery.diffusion((40, 41, 42)), "SlicedMatrix"),
    "scattered": (lambda: with_row_lengths(ragged(50_021, 13)), "SlicedMatrix"),
    "arrow": (lambda: arrow(60_000), "CsrMatrix"),
    "power law": (lambda: with_row_lengths(20_000 // np.arange(40_000, 0, -1)), "CsrMatrix"),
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
        assert device == "cpu" or type(matrix).__name__ == layout
        assert (host(backend.to_sparse(matrix.to_csr())) != A).nnz == 0
        for vector_type in (A.dtype, wide):
            x, w = random_values((2, A.shape[0]), vector_type, seed=1)
            y, sums = backend.xp.full(len(x), np.nan, vector_type), backend.xp.zeros(2, wide)
            matrix.multiply(backend.adopt(x), y, backend.adopt(w), sums)
            assert_close(y, A.astype(wide) @ x, 200 * np.finfo(vector_type).eps)
            y = host(y).astype(wide)
            assert_close(sums, np.array([np.vdot(w, y), np.vdot(y, y)]), 1e-12)


def test_a_very_long_row_is_solved_with_every_preconditioner(preconditioner, device):
    A, b = arrow(20_000), random_values(20_000, "float64")
    result = kg.CG(A, preconditioner=preconditioner, device=device).solve(b)
    assert residual(A, result.x, b) <= 1e-8
