"""The coarsest level as a full matrix; the twin of `dense.cu`."""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.threads import Rows


def fill_dense(
    rows: Rows,
    indptr: Array,
    indices: Array,
    blocks: Array,
    size: int,
    scales: Array,
    dense: Array,
    columns: Array,
) -> None:
    """dense = scales · A · scales, with 1 on the diagonal of empty rows; and its CSR indices."""
    n, (first, end) = len(dense), rows
    mine, span = dense[first * size : end * size], slice(indptr[first], indptr[end])
    nodes = np.repeat(np.arange(end - first), np.diff(indptr[first : end + 1]))
    mine[...] = 0
    mine.reshape(-1, size, n // size, size)[nodes, :, indices[span]] = blocks[span].reshape(
        -1, size, size
    )
    if len(scales):
        mine[...] = scales[first * size : end * size, None] * mine * scales
    unused = first * size + np.flatnonzero(~mine.any(axis=1))
    dense[unused, unused] = 1
    columns.reshape(n, n)[first * size : end * size] = np.arange(n)
