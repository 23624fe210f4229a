"""`csrilu02`, `csric02`, `bsrilu02` and `bsric02`: one analysis, many factorisations."""

import ctypes

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle, Owned
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels
from krylovgpu.backends.protocol import Boost, Factorization

_USE_LEVELS = 1
_BLOCKS_BY_ROWS = 0


class CusparseFactorizer:
    checks_factors = False

    def __init__(
        self, kind: Factorization, csr: Csr, block: int | None = None, boost: Boost | None = None
    ) -> None:
        if csr.n == 0:
            return
        self._blocks = _Blocks(csr, block) if block and block > 1 else None
        self._routine = f"{'bsr' if self._blocks else 'csr'}{kind}2"
        self._typed = library.TYPE_LETTERS[csr.dtype.char] + self._routine
        self._handle = handle = Handle()
        descriptor = Owned(handle, "CreateMatDescr", "DestroyMatDescr")
        info = f"{self._routine.capitalize()}Info"
        self._info = Owned(handle, f"Create{info}", f"Destroy{info}")
        # A routine's arguments before and after the values.
        self._before: tuple[object, ...] = (csr.n, csr.nnz, descriptor)
        self._after: tuple[object, ...] = (csr.indptr, csr.indices, self._info)
        values = csr.values
        if blocks := self._blocks:
            self._before = (_BLOCKS_BY_ROWS, csr.n // blocks.size, len(blocks.indices), descriptor)
            self._after = (blocks.indptr, blocks.indices, blocks.size, self._info)
            values = blocks.spread(values)
        if boost is not None:
            self._boost = (
                library.on_host(boost[0], NO_VALUES),
                library.on_host(boost[1], csr.dtype),
            )
            handle.call(f"{self._typed}_numericBoost", self._info, 1, *self._boost)
        size = ctypes.c_int()
        self._call("_bufferSize", values, ctypes.byref(size))
        self._buffer = library.new_buffer(size.value)
        self._call("_analysis", values, _USE_LEVELS, self._buffer)

    def factorize(self, values: Array, given: Array = None) -> int | None:
        if given is not None:
            values[:] = given
        if len(values) == 0:
            return None
        blocks = self._blocks
        factors = blocks.spread(values) if blocks else values
        self._call("", factors, _USE_LEVELS, self._buffer)
        if blocks:
            blocks.collect(factors, values)
        row = ctypes.c_int()
        query = f"X{self._routine}_zeroPivot"
        if self._handle.call(query, self._info, ctypes.byref(row), allow=library.ZERO_PIVOT):
            return row.value * (blocks.size if blocks else 1)
        return None

    def _call(self, phase: str, values: Array, *last: object) -> None:
        self._handle.call(self._typed + phase, *self._before, values, *self._after, *last)


class _Blocks:
    """The BSR form of a pattern of full blocks, or of the lower triangle of one."""

    def __init__(self, csr: Csr, size: int) -> None:
        self.size = size
        # A block's last row is whole in a lower triangle too.
        self.indptr = cupy.zeros(csr.n // size + 1, np.int32)
        self.indptr[1:] = cupy.cumsum(cupy.diff(csr.indptr)[size - 1 :: size] // size)
        self.indices = cupy.empty(int(self.indptr[-1]), np.int32)
        self._positions = cupy.empty(csr.nnz, np.int32)
        self._sources = cupy.full(len(self.indices) * size**2, -1, np.int32)
        outputs = (self.indices, self._positions, self._sources)
        Kernels("structure", csr.nnz, NO_VALUES).locate_in_blocks(
            csr.indptr, csr.n, csr.indices, size, self.indptr, *outputs
        )

    def spread(self, values: Array) -> Array:
        spread = cupy.empty(len(self._sources), values.dtype)
        Kernels("structure", len(spread), values.dtype).take(values, self._sources, spread)
        return spread

    def collect(self, spread: Array, values: Array) -> None:
        Kernels("structure", len(values), values.dtype).take(spread, self._positions, values)
