"""The CPU's implementation of `Backend`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.cpu import (
    bsr,
    disk_cache,
    election,
    inverse,
    level_schedule,
    permuting,
    product,
    structure,
    traits,
)
from krylovgpu.backends.cpu.batch.solve import solve_batch
from krylovgpu.backends.cpu.common import partial_sums
from krylovgpu.backends.cpu.factorization import RowFactorizer
from krylovgpu.backends.cpu.finite import FiniteTest
from krylovgpu.backends.cpu.loop import HostLoop
from krylovgpu.backends.cpu.matrix import CsrMatrix, unsigned_arrays
from krylovgpu.backends.cpu.substitution import Substitution
from krylovgpu.backends.cpu.threads import Threaded, by_rows, expect, in_parallel, shares_of
from krylovgpu.backends.cpu.tridiagonal import BandedLu
from krylovgpu.backends.kernels import file_of
from krylovgpu.backends.protocol import (
    FactorPlan,
    Family,
    Speeds,
    TriangularSolver,
    exhaustion,
)

_WIDEST_BLOCK = 16


class Kernels:
    """The functions of one module, with their space for partial sums filled in."""

    def __init__(self, family: str, partials: Array) -> None:
        self._module = import_module(f"{__package__}.{family}")
        self._partials = partials

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        function, partials = getattr(self._module, name), self._partials
        kernel = (
            function.bind(partials)
            if isinstance(function, Threaded)
            else partial(function, partials)
        )
        setattr(self, name, kernel)
        return kernel


class ColumnwiseKernels(Kernels):
    """Column by column: vector kernels share nothing between columns that is worth reading once."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        kernel = super().__getattr__(name)

        def for_each_column(*arguments: Any) -> None:
            blocks = {k: a for k, a in enumerate(arguments) if getattr(a, "ndim", 0) == 2}
            for j in range(next(iter(blocks.values())).shape[1]):
                kernel(*(a[:, j] if k in blocks else a for k, a in enumerate(arguments)))

        setattr(self, name, for_each_column)
        return for_each_column


class RowKernels:
    """The functions of one module, each of which takes a range of rows first."""

    def __init__(self, family: str, csr: Csr) -> None:
        self._module, self._size = import_module(f"{__package__}.{family}"), (csr.n, csr.nnz)

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(by_rows, *self._size, getattr(self._module, name))


class _PinnedBuffer:
    def __init__(self, array: Array) -> None:
        self.array = self.buffer = array

    def to_buffer(self) -> Array:
        return self.array

    from_buffer = to_buffer


class CpuBackend:
    name = "cpu"
    xp: Any = np
    shares_host_memory = True
    triangular_methods: tuple[str, ...] = ("native",)
    factor_methods: tuple[str, ...] = ("native",)
    # A few threads find enough parallel work in natural order, which needs fewer steps.
    multicolor_from_rows = math.inf
    entries_a_launch = 10_000
    speeds = Speeds(entry=0.5e-9, launch=3e-6, level=0, setup_entry=9e-9, setup=0.7e-3)

    expect = staticmethod(expect)
    kernel_store = staticmethod(disk_cache.kernel_store)
    finite_test = staticmethod(FiniteTest)
    permute = staticmethod(permuting.permute)
    triangle = staticmethod(permuting.triangle)
    graph_of_full_blocks = staticmethod(permuting.graph_of_full_blocks)
    color_order = staticmethod(level_schedule.color_order)
    bandwidth = staticmethod(traits.bandwidth)
    diagonal_traits = staticmethod(traits.diagonal_traits)
    transpose = staticmethod(permuting.transpose)
    product_pattern = staticmethod(product.pattern)
    transposed_positions = staticmethod(permuting.transposed_positions)
    block_product = staticmethod(bsr.product)
    triple_product = staticmethod(product.triple)
    normalize_aggregates = staticmethod(election.normalize)
    invert = staticmethod(inverse.invert)
    aggregate = staticmethod(election.aggregate)
    block_matrix = staticmethod(bsr.BsrMatrix)
    matrix = staticmethod(CsrMatrix)
    triangular_solver = staticmethod(Substitution)
    tridiagonal_solver = staticmethod(BandedLu)
    solve_batch = staticmethod(solve_batch)

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise exhaustion("The host", error) from None

    def adopt(self, array: Array, dtype: DType | None = None) -> Array:
        if not isinstance(array, np.ndarray):
            array = array.get()
        # Numba would compile every kernel again for read-only or unaligned arrays.
        return np.require(array, dtype, ["C", "A", "W", "E"])

    def block_width(self, columns: int) -> int:
        blocks = -(-columns // _WIDEST_BLOCK)
        return -(-columns // blocks)

    def vector_block(self, length: int, width: int, dtype: DType) -> Array:
        return np.zeros((length, width), dtype, "F") if width > 1 else np.zeros(length, dtype)

    def to_host(self, array: Array) -> Array:
        return array

    def fetch(self, positions: Array, *arrays: Array) -> list[Array]:
        return [array[positions] for array in arrays]

    def assign(self, target: Array, host: Array) -> None:
        target[...] = host

    def pinned_buffer(self, length: int, dtype: DType, direct: bool) -> _PinnedBuffer:
        return _PinnedBuffer(np.zeros(length, dtype))

    def to_sparse(self, csr: Csr) -> Any:
        return sp.csr_array((csr.values, csr.indices, csr.indptr), (csr.n, csr.n), copy=True)

    def are_equal(self, *pairs: tuple[Array, Array]) -> bool:
        return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)

    def is_canonical(self, csr: Csr) -> bool:
        return structure.is_canonical(csr.indptr, csr.indices) and bool(
            np.isfinite(csr.values).all()
        )

    def from_triplets(self, n: int, rows: Array, columns: Array, values: Array) -> Csr:
        return permuting.from_scipy(sp.coo_array((values, (rows, columns)), (n, n)).tocsr())

    def entry_rows(self, indptr: Array, nnz: int) -> Array:
        return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))

    def locate(self, csr: Csr, rows: Array, columns: Array) -> Array:
        positions = np.empty(len(rows), np.int32)
        structure.locate(csr.indptr, csr.indices, rows, columns, positions)
        return positions

    def take(self, values: Array, positions: Array) -> Array:
        out = np.empty(positions.shape, values.dtype)
        by_rows(out.size, out.size, structure.take, values, positions.ravel(), out.ravel())
        return out

    def first_asymmetry(self, csr: Csr, tolerance: float) -> int | None:
        calls = [(rows, *unsigned_arrays(csr), tolerance) for rows in shares_of(csr.n, csr.nnz)]
        halves = [(*call, call[1].copy()) for call in calls]
        doubts, surpluses = zip(*in_parallel(structure.compare_halves, halves), strict=True)
        if not (any(doubts) or sum(surpluses)):
            return None
        position = min(in_parallel(structure.first_asymmetry, calls))
        return None if position == csr.nnz else position

    def empty_pattern(self, lengths: Array, columns: int) -> Csr:
        indptr = np.zeros(len(lengths) + 1, np.int32)
        np.cumsum(lengths, out=indptr[1:])
        indices = np.empty(indptr[-1], np.int32)
        return Csr.ours(indptr, indices, indices[:0], columns, None)

    def levels(self, csr: Csr, lower: bool) -> Array:
        return level_schedule.levels(csr.indptr, csr.indices, lower)

    def in_turn(self, first: TriangularSolver, second: TriangularSolver) -> None:
        return None

    def factorizer(self, csr: Csr, plan: FactorPlan) -> RowFactorizer:
        # On full blocks, the block form is the scalar one.
        return RowFactorizer(plan.kind, csr, plan.boost)

    def kernels(
        self, family: type[Family], n: int, dtype: DType, sums: int = 2, width: int = 1
    ) -> Family:
        return cast(
            Family,
            (Kernels if width == 1 else ColumnwiseKernels)(
                file_of(family), partial_sums(n, dtype, sums)
            ),
        )

    def row_kernels(
        self, family: type[Family], csr: Csr, dtype: DType, entries_a_lane: float = 4
    ) -> Family:
        return cast(Family, RowKernels(file_of(family), csr))

    def monitor(self, width: int) -> Array:
        return self.vector_block(2, width, np.dtype(np.int64))

    def loop(
        self,
        step: Callable[[], None],
        monitor: Array,
        square: Array,
        coefficients: Array,
        is_recordable: bool,
        in_pairs: bool,
    ) -> HostLoop:
        return HostLoop(step, monitor, square, coefficients)
