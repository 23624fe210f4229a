"""A GPU's implementation of `Backend`. All work goes to CuPy's current stream."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import cupy
import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr, DType
from krylovgpu.backends.cuda import (
    coloring,
    compiler,
    counting,
    election,
    inverse,
    level_schedule,
    permuting,
    product,
    searching,
    substitution,
    traits,
    transpose,
)
from krylovgpu.backends.cuda.batch import solve_batch
from krylovgpu.backends.cuda.bsr import BsrMatrix
from krylovgpu.backends.cuda.cusparse.factorization import CusparseFactorizer
from krylovgpu.backends.cuda.cusparse.triangular import CusparseTriangle
from krylovgpu.backends.cuda.cusparse.tridiagonal import Gtsv
from krylovgpu.backends.cuda.factorization import NativeFactorizer, is_slow
from krylovgpu.backends.cuda.finite import FiniteTest
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.loop import DeviceLoop, new_monitor
from krylovgpu.backends.cuda.matrix import store
from krylovgpu.backends.cuda.pinned_buffer import PinnedBuffer
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.kernels import file_of
from krylovgpu.backends.protocol import (
    Factorizer,
    FactorPlan,
    Family,
    Speeds,
    TriangleLayout,
    TriangularSolver,
    exhaustion,
)
from krylovgpu.errors import DeviceError

_NO_SWITCH = nullcontext()
_WIDEST_BLOCK = 16  # a row of a block of doubles is then one cache line


class CudaBackend:
    xp: Any = cupy
    shares_host_memory = False
    triangular_methods: tuple[str, ...] = ("cusparse", "native")
    factor_methods: tuple[str, ...] = ("cusparse", "native")
    multicolor_from_rows: float = 20_000
    entries_a_launch = 750_000
    speeds = Speeds(entry=3.6e-12, launch=5e-6, level=0.5e-6, setup_entry=22e-12, setup=1.2e-3)

    pinned_buffer = staticmethod(PinnedBuffer)
    expect = staticmethod(compiler.expect)
    are_equal = staticmethod(searching.are_equal)
    kernel_store = staticmethod(compiler.kernel_store)
    fetch = staticmethod(searching.fetch)
    finite_test = staticmethod(FiniteTest)
    transposed_positions = staticmethod(transpose.positions)
    transpose = staticmethod(transpose.matrix)
    empty_pattern = staticmethod(counting.empty_pattern)
    product_pattern = staticmethod(product.pattern)
    block_product = staticmethod(product.of_blocks)
    triple_product = staticmethod(product.triple)
    normalize_aggregates = staticmethod(election.normalize)
    aggregate = staticmethod(election.aggregate)
    invert = staticmethod(inverse.invert)
    block_matrix = staticmethod(BsrMatrix)
    levels = staticmethod(level_schedule.levels)
    color_order = staticmethod(coloring.color_order)
    permute = staticmethod(permuting.permute)
    triangle = staticmethod(permuting.triangle)
    graph_of_full_blocks = staticmethod(permuting.graph_of_full_blocks)
    bandwidth = staticmethod(traits.bandwidth)
    diagonal_traits = staticmethod(traits.diagonal_traits)
    matrix = staticmethod(store)
    in_turn = staticmethod(substitution.in_turn)
    tridiagonal_solver = staticmethod(Gtsv)
    monitor = staticmethod(new_monitor)
    loop = staticmethod(DeviceLoop)
    solve_batch = staticmethod(solve_batch)

    def __init__(self, index: int) -> None:
        count = cupy.cuda.runtime.getDeviceCount()
        if index >= count:
            raise DeviceError(f"there is no cuda:{index}: the last GPU here is cuda:{count - 1}")
        self.name = f"cuda:{index}"
        self._index = index

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            is_current = cupy.cuda.runtime.getDevice() == self._index
            with _NO_SWITCH if is_current else cupy.cuda.Device(self._index):
                try:
                    yield
                finally:
                    # The next call may come on another stream or thread.
                    cupy.cuda.get_current_stream().synchronize()
        except MemoryError as error:
            raise exhaustion(self.name, error) from None
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise DeviceError(f"{self.name} failed: {error}") from error

    def adopt(self, array: Array, dtype: DType | None = None) -> Array:
        if isinstance(array, np.ndarray):
            array = np.asarray(array, dtype, order="C")
        return cupy.asarray(array, dtype, order="C")

    def block_width(self, columns: int) -> int:
        return min(lanes_for(columns), _WIDEST_BLOCK)

    def vector_block(self, length: int, width: int, dtype: DType) -> Array:
        return cupy.zeros((length, width) if width > 1 else length, dtype)

    def to_host(self, array: Array) -> Array:
        return array.get()

    def assign(self, target: Array, host: Array) -> None:
        target.set(host)

    def to_sparse(self, csr: Csr) -> Any:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((csr.values, csr.indices, csr.indptr), (csr.n, csr.n), copy=True)

    def is_canonical(self, csr: Csr) -> bool:
        kernels = Kernels("structure", max(csr.n, csr.nnz), csr.dtype)
        report = Report(kernels.most_blocks, 2)
        kernels.inspect(csr.n, csr.nnz, csr.indptr, csr.indices, csr.values, report.pointer)
        return not report.read().sum(axis=0).any()

    def from_triplets(self, n: int, rows: Array, columns: Array, values: Array) -> Csr:
        # CuPy's own conversion adds duplicates atomically, in an order that changes.
        keys = rows.astype(np.int64) * n + columns
        order = cupy.argsort(keys)  # stable
        keys, values = keys[order], values[order]
        is_start = cupy.ones(len(keys) + 1, bool)
        is_start[1:-1] = keys[1:] != keys[:-1]
        starts = cupy.flatnonzero(is_start)
        if len(starts) <= len(keys):
            keys, sums = keys[starts[:-1]], cupy.empty(len(starts) - 1, values.dtype)
            Kernels("structure", len(sums), sums.dtype).sum_runs(starts, values, sums)
            values = sums
        indptr = cupy.searchsorted(keys, cupy.arange(n + 1, dtype=np.int64) * n)
        return Csr(indptr.astype(np.int32), (keys % max(n, 1)).astype(np.int32), values)

    def entry_rows(self, indptr: Array, nnz: int) -> Array:
        rows = cupy.empty(nnz, np.int32)
        Kernels("structure", nnz, NO_VALUES).entry_rows(indptr, len(indptr) - 1, rows)
        return rows

    def locate(self, csr: Csr, rows: Array, columns: Array) -> Array:
        positions = cupy.empty(len(rows), np.int32)
        kernels = Kernels("structure", len(rows), NO_VALUES)
        kernels.locate(csr.indptr, csr.indices, rows, columns, positions)
        return positions

    def take(self, values: Array, positions: Array) -> Array:
        out = cupy.empty(positions.shape, values.dtype)
        Kernels("structure", positions.size, values.dtype).take(
            values, cupy.ascontiguousarray(positions), out
        )
        return out

    def first_asymmetry(self, csr: Csr, tolerance: float) -> int | None:
        kernels = Kernels("structure", csr.nnz, csr.dtype).at_half_occupancy()
        test = (csr.indptr, csr.n, csr.indices, csr.values, tolerance)
        report = Report(kernels.most_blocks, 2)
        kernels.compare_halves(*test, report.pointer)
        if not report.read().sum(axis=0).any():
            return None
        first = cupy.full(1, MAX_ENTRIES, np.int32)
        kernels.first_asymmetry(*test, first)
        position = first.item()
        return None if position == MAX_ENTRIES else position

    def triangular_solver(self, csr: Csr, layout: TriangleLayout) -> TriangularSolver:
        ours = None if layout.method == "cusparse" else substitution.analyse(csr, layout)
        return ours or CusparseTriangle(csr, layout.lower, layout.unit)

    def factorizer(self, csr: Csr, plan: FactorPlan) -> Factorizer:
        if plan.method == "cusparse" or (plan.method == "auto" and is_slow(csr, plan)):
            return CusparseFactorizer(plan.kind, csr, plan.block, plan.boost)
        return NativeFactorizer(csr, plan)

    def kernels(
        self, family: type[Family], n: int, dtype: DType, sums: int = 2, width: int = 1
    ) -> Family:
        return cast(Family, Kernels(file_of(family), n * width, dtype, sums, width))

    def row_kernels(
        self, family: type[Family], csr: Csr, dtype: DType, entries_a_lane: float = 4
    ) -> Family:
        return cast(
            Family,
            RowKernels(file_of(family), csr.n, dtype, lanes_for(csr.mean_length / entries_a_lane)),
        )
