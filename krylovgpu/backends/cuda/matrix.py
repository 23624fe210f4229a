"""Stored matrices, and the choice between their two layouts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cupy
import numpy as np

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales, widened, width_of
from krylovgpu.backends.cuda.counting import prefix_sum
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, as_struct, lanes_for
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.cuda.sources import SLICED_LAYOUTS
from krylovgpu.backends.protocol import ApplyWithDots, Matrix, Relaxation

_SLICE_ROWS = 32
_LONGEST_SLICED_ROW = 255  # lengths are stored in a byte
_MEASURED_FROM = 2_000_000  # entries; with fewer, slices gain less than the wait for a measurement
_SEGMENT_ENTRIES = 1024
# For each entry of a slice's longest row: the most that pay, and the most that are counted.
_MOST_DIAGONALS_AN_ENTRY, _MOST_DIAGONALS_COUNTED = 1.75, 3


class _Slices(NamedTuple):
    """The fields of `Slices` in `sliced.cu` that come before its values, and those after them."""

    name: str
    rows: tuple[Array, Array]
    columns: tuple[Array, ...]


class _Rows(NamedTuple):
    indptr: Array
    indices: Array
    longest: int


def store(csr: Csr, dtype: DType | None = None, scales: Scales = UNSCALED) -> Matrix:
    """Matrices on one pattern share its layout."""
    layout, is_new = csr.facts.layout or _choose_layout(csr), csr.facts.layout is None
    dtype = csr.dtype if dtype is None else dtype
    matrix: Matrix
    if isinstance(layout, _Slices):
        matrix = SlicedMatrix(csr, dtype, layout, is_new)
    else:
        matrix = CsrMatrix(csr, dtype, layout)
    csr.facts.layout = layout
    matrix.set_values(csr, scales)
    return matrix


def _choose_layout(csr: Csr) -> _Slices | _Rows:
    """Slices where a thread a row fills the device and keeps half of each warp busy, else CSR."""
    fills_device = csr.nnz > 0 and csr.n >= min(4096 * csr.mean_length, 200_000)
    if csr.facts.longest_row is not None and (csr.nnz < _MEASURED_FROM or not fills_device):
        return _by_rows(csr, csr.facts.longest_row)
    kernels = Kernels("structure", csr.n, NO_VALUES)
    report = Report(kernels.most_blocks, 5)
    may_have_diagonals = fills_device and not (csr.facts.is_ours and csr.n != csr.width)
    kernels.measure_rows(
        csr.indptr, csr.indices, _MOST_DIAGONALS_COUNTED * may_have_diagonals, report.pointer
    )
    figures = report.read()
    longest_row, bandwidth = figures[:, :2].max(axis=0).tolist()
    widths, sampled_widths, sampled_diagonals = figures[:, 2:].sum(axis=0).tolist()
    is_even = longest_row <= _LONGEST_SLICED_ROW and widths * _SLICE_ROWS <= 2 * csr.nnz
    if not (fills_device and is_even):
        return _by_rows(csr, longest_row)
    rows = cupy.empty(_slice_count(csr), np.int32), cupy.empty(csr.n, np.uint8)
    if may_have_diagonals and sampled_diagonals <= _MOST_DIAGONALS_AN_ENTRY * sampled_widths:
        counts = cupy.empty(_slice_count(csr), np.int32)
        kernels.diagonals_of_slices(csr.indptr, csr.indices, counts)
        firsts, diagonals, *_ = prefix_sum(counts)
        if diagonals <= _MOST_DIAGONALS_AN_ENTRY * widths:
            return _Slices("diagonals", rows, (cupy.empty(diagonals, np.int64), firsts))
    narrow = bandwidth <= np.iinfo(np.int16).max
    offsets = cupy.empty(csr.nnz, np.int16 if narrow else np.int32)
    return _Slices("short" if narrow else "int", rows, (offsets,))


def _by_rows(csr: Csr, longest_row: int) -> _Rows:
    if csr.facts.is_ours:
        return _Rows(csr.indptr, csr.indices, longest_row)
    return _Rows(csr.indptr.copy(), csr.indices.copy(), longest_row)


def _slice_count(csr: Csr) -> int:
    return -(-csr.n // _SLICE_ROWS)


class _ByVector:
    """A file's kernels for vectors of the matrix's type or the widened one, and any width."""

    def __init__(
        self, family: str, threads: Callable[[int], int], dtype: DType, **defines: Any
    ) -> None:
        self._family, self._dtype, self._defines = family, dtype, defines
        self._threads = threads  # by the number of columns
        self._made: dict[tuple[DType, int, int], Kernels] = {}

    def __call__(self, x: Array, sums: int = 0) -> Kernels:
        key = vector_type, width, _ = x.dtype, width_of(x), sums
        if key not in self._made:
            name = "T" if vector_type == self._dtype else "Wide"
            self._made[key] = Kernels(
                self._family,
                self._threads(width),
                self._dtype,
                sums,
                width,
                VECTOR=name,
                **self._defines,
            )
        return self._made[key]


def _lanes(for_one_vector: int, width: int) -> int:
    return min(32, for_one_vector * width)


class SlicedMatrix:
    """See `sliced.cu`. It takes no more memory than CSR."""

    def __init__(self, csr: Csr, dtype: DType, layout: _Slices, is_new: bool) -> None:
        self._lengths, self._values = layout.rows[1], cupy.empty(csr.nnz, dtype)
        self._arrays = (*layout.rows, self._values, *layout.columns)
        self._slices, self._width, n = as_struct(*self._arrays), csr.columns, csr.n
        self.layout, defines = layout.name, SLICED_LAYOUTS[layout.name]
        self._kernels = _ByVector("sliced", lambda _: n, dtype, **defines)
        if is_new:
            self._kernels(self._values).set_pattern(self._slices, csr.indptr, csr.indices)

    def bind(self, width: int = 1) -> ApplyWithDots:
        return self._multiply

    def _multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        self._kernels(x, sums=2).multiply(self._slices, x, y, w, sums)

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        self._kernels(x).multiply_with_magnitudes(self._slices, x, y, magnitudes)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        self._kernels(x).relax(self._slices, x, out, *how)

    def to_csr(self, with_values: bool = True) -> Csr:
        stored = self._values
        indptr = prefix_sum(self._lengths.astype(np.int32)).indptr
        indices = cupy.empty(len(stored), np.int32)
        values = cupy.empty(len(stored) * with_values, stored.dtype)  # if empty, a null pointer
        self._kernels(stored).to_csr(self._slices, indptr, indices, values)
        return Csr(indptr, indices, values, columns=self._width)

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        source = (int(csr.dtype != self._values.dtype), csr.values, *scales)
        self._kernels(self._values).set_values(self._slices, csr.indptr, *source)


class CsrMatrix:
    """See `csr.cu`. It suits small matrices and uneven rows."""

    layout = "csr"

    def __init__(self, csr: Csr, dtype: DType, layout: _Rows) -> None:
        values = cupy.empty(csr.nnz, dtype)
        self._csr = csr = Csr(layout.indptr, layout.indices, values, csr.block_hint, csr.columns)
        self._lanes = lanes = lanes_for(csr.mean_length / 4)
        longest = max(32 * lanes, 2 * csr.nnz // max(csr.n, 1))
        self._arrays = (longest, csr.indptr, csr.indices, csr.values)
        self._kernels = _ByVector("csr", lambda width: csr.n * _lanes(lanes, width), dtype)
        self._long_rows = _LongRows(csr, longest) if layout.longest > longest else None

    def bind(self, width: int = 1) -> ApplyWithDots:
        return self._multiply

    def _multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        self._kernels(x, sums=2).multiply(*self._arguments(x), x, y, w, sums)

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        self._multiply(x, y)
        self._kernels(x).multiply_magnitudes(*self._arguments(x, magnitudes=True), x, magnitudes)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        self._kernels(x).relax(*self._arguments(x), x, out, *how)

    def _arguments(self, x: Array, magnitudes: bool = False) -> tuple[Any, ...]:
        lane_bits = _lanes(self._lanes, width_of(x)).bit_length() - 1
        long_sums = self._long_rows.multiply(x, magnitudes) if self._long_rows else None
        return lane_bits, *self._arrays, long_sums

    def to_csr(self, with_values: bool = True) -> Csr:
        return self._csr

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        own = self._csr
        RowKernels("structure", own.n, own.dtype, self._lanes).scale_values(
            own.indptr, own.indices, int(csr.dtype != own.dtype), csr.values, *scales, own.values
        )


class _LongRows:
    """The rows that would keep one group of lanes busy long after the others had finished."""

    def __init__(self, csr: Csr, longest: int) -> None:
        rows = cupy.flatnonzero(cupy.diff(csr.indptr) > longest)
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
        self._sizes, self._wide = (len(owners), csr.n), widened(csr.dtype)
        self._sums: dict[int, list[Array]] = {}  # of segments and of rows, by the number of columns
        segments, count = len(owners), len(rows)
        self._per_segment = _ByVector("csr", lambda _: 32 * segments, csr.dtype)
        self._per_row = _ByVector("csr", lambda _: 32 * count, csr.dtype)

    def multiply(self, x: Array, magnitudes: bool) -> Array:
        """The product, in these rows alone."""
        width = width_of(x)
        if width not in self._sums:
            self._sums[width] = [cupy.empty(size * width, self._wide) for size in self._sizes]
        of_segments, of_rows = self._sums[width]
        self._per_segment(x).sum_segments(*self._segments, x, int(magnitudes), of_segments)
        self._per_row(x).sum_long_rows(*self._rows, of_segments, of_rows)
        return of_rows
