"""Systems in which a few rows hide the others, and the scaled residual by its definition."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

import krylovgpu as kg
from tests.support import host


def _plate(m):
    """No flux at the sides; 300 on the first grid line and 350 on the last, and linear between."""
    x = np.repeat(np.linspace(300, 350, m), m)
    is_fixed = np.isin(np.arange(m * m) // m, [0, m - 1]).astype(float)
    return kg.gallery.neumann((m, m)), is_fixed, x


def penalty_rows(m, penalty):
    """A, b and x."""
    G, is_fixed, x = _plate(m)
    return sp.csr_array(G + sp.diags_array(penalty * is_fixed)), penalty * is_fixed * x, x


def unit_rows(m, coefficient):
    """A, b and x."""
    G, is_fixed, x = _plate(m)
    A = sp.diags_array(is_fixed) + sp.diags_array(coefficient * (1 - is_fixed)) @ G
    return sp.csr_array(A), is_fixed * x, x


def error(x, exact):
    return scipy.linalg.norm(host(x) - exact) / scipy.linalg.norm(exact)


def scaled_residual(A, x, b):
    """With rounding errors left in."""
    scales = abs(sp.csr_array(A)).max(axis=1).toarray().ravel().astype(float)
    scales[scales == 0] = 1
    x = host(x).astype(np.result_type(x.dtype, float))
    return scipy.linalg.norm((b - A @ x) / scales) / scipy.linalg.norm(b / scales)


def has_tripped(result):
    return any("scaled residual" in note for note in result.notes)
