"""Samples by which to judge a matrix. They are the same at every call, and on every device."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend

_SAMPLES = 4096


def sample(backend: Backend, count: int) -> Array:
    """Numbers below `count`. Even steps could fall in step with the unknowns of a node."""
    chosen = np.random.default_rng(0).integers(count, size=min(count, _SAMPLES), dtype=np.int32)
    return backend.adopt(chosen)


def sample_entries(backend: Backend, csr: Csr) -> tuple[Array, Array, Array]:
    """Their rows, columns and values."""
    positions = sample(backend, csr.nnz)
    rows = backend.xp.searchsorted(csr.indptr, positions, "right") - 1
    return rows.astype(np.int32), csr.indices[positions], csr.values[positions]
