"""Transposes in one launch and one wait; see `transpose.cu`."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import VALUE_TYPES, Array, Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, GridKernels, Kernels, lane_bits_for
from krylovgpu.backends.cuda.report import Report

_LONGEST_RANKED_ROW = 1024  # ranking takes the square of a row's length


def positions(csr: Csr) -> Csr:
    return _transposed(csr, None)


def matrix(csr: Csr) -> Csr:
    if csr.values.ndim == 1 and csr.dtype in VALUE_TYPES:
        return _transposed(csr, csr.values)
    sources = positions(csr)
    if csr.values.ndim == 1:
        return sources.with_values(csr.values[sources.values])
    blocks = cupy.empty((csr.nnz, *csr.block[::-1]), csr.dtype)
    Kernels("transpose", blocks.size, csr.dtype).transpose_blocks(
        *csr.block, sources.values, csr.values, blocks
    )
    return sources.with_values(blocks)


def _transposed(csr: Csr, values: Array) -> Csr:
    lane_bits = lane_bits_for(csr.mean_length / 2)
    new_lane_bits = lane_bits_for(csr.nnz / max(csr.width, 1) / 3)
    threads = max(csr.n << lane_bits, csr.width << new_lane_bits)
    kernels = GridKernels("transpose", threads, NO_VALUES if values is None else values.dtype)
    indptr, indices = cupy.empty(csr.width + 1, np.int32), cupy.empty(csr.nnz, np.int32)
    out = cupy.empty(csr.nnz, np.int32 if values is None else values.dtype)
    unsorted, report = cupy.empty(csr.nnz, np.int64), Report(kernels.most_blocks)
    kernels.transpose(
        *(csr.n, lane_bits, csr.indptr, csr.indices, values, csr.width, new_lane_bits),
        *(_LONGEST_RANKED_ROW, unsorted, indptr, indices, out, report.pointer),
    )
    longest = int(report.read().max())
    if longest > _LONGEST_RANKED_ROW:
        del unsorted, indices, out
        sources = cupy.argsort(csr.indices.view(np.uint32)).astype(np.int32)  # stable
        indices = cupy.searchsorted(csr.indptr, sources, "right").astype(np.int32) - 1
        out = sources if values is None else values[sources]
    return Csr.ours(indptr, indices, out, csr.n, longest)
