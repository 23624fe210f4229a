"""Aggregates in one launch and one wait; see `election.cu` and `tentative.cu`."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.launch import NO_VALUES, GridKernels, lane_bits_for
from krylovgpu.backends.cuda.report import Report

# Admitting nodes in stages spares passes over the entries, and costs a round for each stage.
_STAGES, _STAGED_FROM_ENTRIES = 5, 500_000
_FEW_THREADS = 2**16


def aggregate(graph: Csr, connections: Array, strongest: Array, keys: Array) -> tuple[Array, int]:
    n, lane_bits = graph.n, lane_bits_for(graph.mean_length / 4)
    stages = _STAGES if graph.nnz >= _STAGED_FROM_ENTRIES else 0
    claims, report = cupy.empty(n + 1, np.uint64), Report(1)
    spare, aggregates = cupy.empty(n, np.int32), cupy.empty(n, np.int32)
    # Only a part of the nodes is at work at a time, and fewer blocks pass a barrier sooner.
    threads = max(min(n << lane_bits, _FEW_THREADS), (n << lane_bits) // 8)
    GridKernels("election", threads, NO_VALUES).at_half_occupancy().aggregate(
        *(n, lane_bits, stages, graph.indptr, graph.indices, connections, strongest),
        *(keys, claims, spare, aggregates, report.pointer),
    )
    return aggregates, int(report.read()[0])


def normalize(aggregates: Array, count: int, mode: Array, sizes: Array) -> tuple[Array, Array]:
    basis, norms = cupy.empty_like(mode), cupy.empty((count, 1), mode.dtype)
    GridKernels("tentative", len(mode), mode.dtype).normalize(
        len(mode), count, aggregates, mode, sizes, cupy.empty(2 * count, np.int64), basis, norms
    )
    return basis, norms
