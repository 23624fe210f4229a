"""Stored matrices, and the choice between their two layouts."""

import math
from typing import Any

import cupy
import numpy as np

from krylovgpu.backends.cuda.launch import Kernels
from krylovgpu.backends.protocol import Array, Csr, DType, Matrix, widened

_SLICE_ROWS = 32
_LONGEST_SLICED_ROW = 255  # lengths are stored in a byte
_SEGMENT_ENTRIES = 1024


def store(csr: Csr) -> Matrix:
    """Slices where a thread a row fills the device and keeps half of each warp busy, else CSR."""
    if csr.nnz == 0 or csr.n < min(4096 * csr.nnz / csr.n, 200_000):
        return CsrMatrix(csr)
    lengths = cupy.zeros(-(-csr.n // _SLICE_ROWS) * _SLICE_ROWS, np.int32)
    lengths[: csr.n] = cupy.diff(csr.indptr)
    widths = lengths.reshape(-1, _SLICE_ROWS).max(axis=1)
    if int(widths.max()) > _LONGEST_SLICED_ROW or int(widths.sum()) * _SLICE_ROWS > 2 * csr.nnz:
        return CsrMatrix(csr)
    return SlicedMatrix(csr)


def _by_vector_type(family: str, n: int, dtype: DType, **defines: Any) -> dict[DType, Any]:
    """A file's kernels for vectors of the matrix's own type and of the widened one."""
    names = {widened(dtype): "Wide", dtype: "T"}
    return {
        key: Kernels(family, n, dtype, 2, VECTOR=name, **defines) for key, name in names.items()
    }


class SlicedMatrix:
    """See `slices.cuh`. It takes no more memory than CSR, and less if the band is narrow."""

    capturable = True

    def __init__(self, csr: Csr) -> None:
        self._lengths = cupy.diff(csr.indptr).astype(np.uint8)
        self._values = cupy.empty_like(csr.values)
        narrow = csr.bandwidth(cupy) <= np.iinfo(np.int16).max
        offsets = cupy.empty(csr.nnz, np.int16 if narrow else np.int32)
        self._arrays = (csr.indptr[::_SLICE_ROWS].copy(), self._lengths, offsets, self._values)
        self._kernels = _by_vector_type(
            "sliced", csr.n, csr.dtype, OFFSET="short" if narrow else "int"
        )
        self.set_values(csr)

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        self._kernels[x.dtype].multiply(*self._arrays, x, y, w, sums)

    def to_csr(self) -> Csr:
        indptr = cupy.zeros(len(self._lengths) + 1, np.int32)
        indptr[1:] = cupy.cumsum(self._lengths, dtype=np.int32)
        csr = Csr(indptr, cupy.empty(len(self._values), np.int32), cupy.empty_like(self._values))
        self._kernels[csr.dtype].to_csr(*self._arrays, csr.indptr, csr.indices, csr.values)
        return csr

    def set_values(self, csr: Csr) -> None:
        self._kernels[csr.dtype].from_csr(*self._arrays, csr.indptr, csr.indices, csr.values)


class CsrMatrix:
    """See `csr.cu`. It suits small matrices and uneven rows."""

    capturable = True

    def __init__(self, csr: Csr) -> None:
        self._csr = csr.copy()
        mean_length = csr.nnz / max(csr.n, 1)
        self._lane_bits = min(5, math.ceil(math.log2(max(mean_length / 4, 1))))
        self._longest = 32 << self._lane_bits
        self._kernels = _by_vector_type("csr", csr.n << self._lane_bits, csr.dtype)
        rows = cupy.flatnonzero(cupy.diff(csr.indptr) > self._longest)
        self._long_rows = _LongRows(self._csr, rows) if len(rows) else None

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        if self._long_rows:
            self._long_rows.multiply(x, y)
        arrays = (self._csr.indptr, self._csr.indices, self._csr.values)
        self._kernels[x.dtype].multiply(self._lane_bits, self._longest, *arrays, x, y, w, sums)

    def to_csr(self) -> Csr:
        return self._csr

    def set_values(self, csr: Csr) -> None:
        self._csr.values[:] = csr.values


class _LongRows:
    """The rows that would keep one group of lanes busy long after the others had finished."""

    def __init__(self, csr: Csr, rows: Array) -> None:
        starts, ends = (csr.indptr[at].get().astype(np.int64) for at in (rows, rows + 1))
        counts = -(-(ends - starts) // _SEGMENT_ENTRIES)
        first_segments = np.concatenate([[0], np.cumsum(counts)])
        owners = np.repeat(np.arange(len(rows)), counts)
        firsts = (
            starts[owners] + (np.arange(len(owners)) - first_segments[owners]) * _SEGMENT_ENTRIES
        )
        bounds = np.column_stack([firsts, np.minimum(firsts + _SEGMENT_ENTRIES, ends[owners])])

        self._segments = (cupy.asarray(bounds, np.int32, order="C"), csr.indices, csr.values)
        self._rows = (rows.astype(np.int32), cupy.asarray(first_segments, np.int32))
        self._sums = cupy.empty(len(owners), widened(csr.dtype))
        self._per_segment = _by_vector_type("csr", 32 * len(owners), csr.dtype)
        self._per_row = _by_vector_type("csr", 32 * len(rows), csr.dtype)

    def multiply(self, x: Array, y: Array) -> None:
        self._per_segment[x.dtype].sum_segments(*self._segments, x, self._sums)
        self._per_row[x.dtype].sum_long_rows(*self._rows, self._sums, y)
