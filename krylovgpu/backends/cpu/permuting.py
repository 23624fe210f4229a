"""New patterns from old: permutations, triangles, transposes and graphs of blocks."""

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import serial


def permute(csr: Csr, order: Array, position: Array) -> Csr:
    sources = np.arange(csr.nnz, dtype=np.int32)
    permuted = sp.csr_array((sources, position[csr.indices], csr.indptr), (csr.n, csr.n))[order]
    permuted.sort_indices()
    return from_scipy(permuted)


def transpose(csr: Csr) -> Csr:
    sources = transposed_positions(csr)
    values = csr.values.take(sources.values, axis=0)
    return sources.with_values(values if values.ndim == 1 else values.swapaxes(1, 2).copy())


def transposed_positions(csr: Csr) -> Csr:
    ends = np.zeros(csr.width + 2, np.int32)
    rows, positions = np.empty_like(csr.indices), np.empty_like(csr.indices)
    _transpose(csr.indptr, csr.indices, ends, rows, positions)
    return Csr.ours(ends[:-1], rows, positions, csr.n, None)


@serial
def _transpose(indptr: Array, indices: Array, ends: Array, rows: Array, positions: Array) -> None:
    """Column j is counted two places on, so that filling it leaves its start in ``ends[j]``."""
    for column in indices:
        ends[np.uint32(column + 2)] += column >= 0
    for column in range(1, len(ends)):
        ends[column] += ends[column - 1]
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if indices[k] >= 0:
                slot = np.uint32(indices[k] + 1)
                at = np.uint32(ends[slot])
                rows[at], positions[at], ends[slot] = row, k, at + 1


def from_scipy(matrix: sp.csr_array) -> Csr:
    indptr, indices = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return Csr(indptr, indices, matrix.data)


def triangle(csr: Csr, lower: bool, strict: bool, first: int = 0) -> Csr:
    return Csr(*_triangle(*unsigned_arrays(csr)[:2], lower, strict, first))


def graph_of_full_blocks(csr: Csr, size: int) -> Csr | None:
    if not _has_full_blocks(csr.indptr, csr.indices, size):
        return None
    is_first_row = np.repeat(np.arange(csr.n) % size == 0, np.diff(csr.indptr) // size)
    indices = csr.indices[::size][is_first_row] // size
    return Csr(csr.indptr[::size] // size**2, indices, indices[:0])


@serial
def _has_full_blocks(indptr: Array, indices: Array, size: int) -> bool:
    for row in range(len(indptr) - 1):
        first, top, length = indptr[row], indptr[row - row % size], indptr[row + 1] - indptr[row]
        if length % size or length != indptr[row - row % size + 1] - top:
            return False
        for k in range(0, length, size):  # columns rise, so a block's two ends are enough
            column = indices[top + k] // size * size
            if indices[first + k] != column or indices[first + k + size - 1] != column + size - 1:
                return False
    return True


@serial
def _triangle(
    indptr: Array, indices: Array, lower: bool, strict: bool, first: int
) -> tuple[Array, ...]:
    n = len(indptr) - 1 - first
    pointers, begins = np.zeros(n + 1, np.int32), np.empty(n, np.uint32)
    for i in range(n):
        # The entries left of the border are a lower triangle's, or all that an upper one drops.
        start, end = indptr[first + i], indptr[first + i + 1]
        border, left, dropped = first + i + (lower != strict), 0, 0
        for k in range(np.uint64(start), np.uint64(end)):
            left += indices[k] < border
            dropped += indices[k] < first
        begins[i] = start + (dropped if lower else left)
        pointers[i + 1] = pointers[i] + (left - dropped if lower else end - begins[i])
    columns, sources = np.empty(pointers[n], np.int32), np.empty(pointers[n], np.int32)
    for i in range(n):
        source = np.uint64(begins[i])
        for k in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            columns[k], sources[k] = indices[source] - first, source
            source += np.uint64(1)
    return pointers, columns, sources
