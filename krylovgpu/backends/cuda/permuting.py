"""New patterns from old: permutations, triangles and graphs of blocks; see `permuting.cu`."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.counting import prefix_sum
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.report import Report

_LONGEST_RANKED_ROW = 1024


def permute(csr: Csr, order: Array, position: Array) -> Csr:
    lengths = cupy.empty(csr.n, np.int32)
    Kernels("permuting", csr.n, NO_VALUES).permuted_lengths(csr.indptr, order, lengths)
    indptr, *_, longest = prefix_sum(lengths)
    if longest > _LONGEST_RANKED_ROW:
        return _by_sorting(csr, position, indptr)
    columns, sources = cupy.empty(csr.nnz, np.int32), cupy.empty(csr.nnz, np.int32)
    lanes = lanes_for(max(csr.mean_length / 3, longest / 32))
    RowKernels("permuting", csr.n, NO_VALUES, lanes).permute_rows(
        csr.indptr, csr.indices, position, indptr, columns, sources
    )
    return Csr(indptr, columns, sources)


def _by_sorting(csr: Csr, position: Array, indptr: Array) -> Csr:
    rows, columns = cupy.empty(csr.nnz, np.int32), position[csr.indices]
    Kernels("structure", csr.nnz, NO_VALUES).entry_rows(csr.indptr, csr.n, rows)
    sources = cupy.argsort(position[rows].astype(np.int64) * csr.n + columns).astype(np.int32)
    return Csr(indptr, columns[sources], sources)


def triangle(csr: Csr, lower: bool, strict: bool, first: int = 0) -> Csr:
    n = csr.n - first
    begins, lengths = cupy.empty(n, np.int32), cupy.empty(n, np.int32)
    Kernels("permuting", n, NO_VALUES).measure_triangle(
        csr.indptr, csr.indices, first, int(lower), int(strict), begins, lengths
    )
    indptr, nnz, _, longest = prefix_sum(lengths)
    columns, sources = cupy.empty(nnz, np.int32), cupy.empty(nnz, np.int32)
    lanes = lanes_for(max(nnz / max(n, 1) / 2, longest / 1024))
    RowKernels("permuting", n, NO_VALUES, lanes).copy_triangle(
        csr.indices, first, begins, indptr, columns, sources
    )
    found = Csr(indptr, columns, sources)
    found.facts.longest_row = longest
    return found


def graph_of_full_blocks(csr: Csr, size: int) -> Csr | None:
    if csr.nnz % size**2:
        return None
    indptr = cupy.empty(csr.n // size + 1, np.int32)
    indices, has_gaps = cupy.empty(csr.nnz // size**2, np.int32), Report(1)
    lanes = lanes_for(csr.mean_length / size / 4)
    RowKernels("permuting", csr.n, NO_VALUES, lanes).graph_of_full_blocks(
        csr.indptr, csr.indices, size, indptr, indices, has_gaps.pointer
    )
    return None if has_gaps.read()[0] else Csr(indptr, indices, indices[:0])
