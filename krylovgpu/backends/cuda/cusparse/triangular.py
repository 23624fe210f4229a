"""SpSV and SpSM, the successors of `csrsv2` and `csrsm2`: one analysis for any number of solves."""

import ctypes
import weakref

import cupy

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle, Owned, call
from krylovgpu.backends.protocol import Apply

_INDEX_32, _BASE_ZERO, _ROW_MAJOR = 2, 0, 2
_FILL_MODE, _DIAGONAL_TYPE = 0, 1
_NO_TRANSPOSE = _DEFAULT_ALGORITHM = _UPDATE_ALL = 0


class CusparseTriangle:
    """Keeps a plan for vectors, and one for blocks of the width that was solved last."""

    reads_in_place = False

    def __init__(self, csr: Csr, lower: bool, unit: bool) -> None:
        self._csr, self._lower, self._unit = csr, lower, unit
        self._plans: dict[int, _Plan] = {}  # by the number of dimensions
        self._block_plans: weakref.WeakSet[_Plan] = weakref.WeakSet()  # their users keep them
        if csr.nnz:  # else it is the identity, which cuSPARSE has no arrays for
            self._plans[1] = _Plan(csr, lower, unit, (csr.n,))

    def solve(self, b: Array, x: Array) -> None:
        if self._csr.nnz == 0:
            x[...] = b
            return
        if b.ndim not in self._plans or self._plans[b.ndim].shape != b.shape:
            self._plans[b.ndim] = _Plan(self._csr, self._lower, self._unit, b.shape)
        self._plans[b.ndim].solve(b, x)

    def bind(self, width: int) -> Apply:
        if self._csr.nnz == 0:
            return self.solve
        plan = _Plan(self._csr, self._lower, self._unit, (self._csr.n, width))
        self._block_plans.add(plan)
        return plan.solve

    def set_values(self, values: Array, sources: None = None) -> None:
        self._csr.values[:] = values
        for plan in [*self._plans.values(), *self._block_plans]:
            plan.refresh(self._csr.values)


class _Plan:
    """SpSV for vectors and SpSM for blocks. The analysis lives in the buffer."""

    def __init__(self, csr: Csr, lower: bool, unit: bool, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._handle = handle = Handle()
        n, data_type = ctypes.c_int64(csr.n), library.DATA_TYPES[csr.dtype.char]
        layout = (csr.indptr, csr.indices, csr.values, _INDEX_32, _INDEX_32, _BASE_ZERO, data_type)
        matrix = Owned(handle, "CreateCsr", "DestroySpMat", n, n, ctypes.c_int64(csr.nnz), *layout)
        for attribute, value in [(_FILL_MODE, not lower), (_DIAGONAL_TYPE, unit)]:
            setting = ctypes.byref(ctypes.c_int(value))
            call("SpMatSetAttribute", matrix, attribute, setting, ctypes.c_size_t(4))

        self._routine, self._dense = ("SpSV", "DnVec") if len(shape) == 1 else ("SpSM", "DnMat")
        widths = [ctypes.c_int64(width) for width in shape[1:] * 2]  # the columns, and the pitch
        ending = [data_type] if len(shape) == 1 else [data_type, _ROW_MAJOR]
        # The analysis wants arrays to look at; each solve points the descriptors at its own.
        stand_ins = [cupy.zeros(shape, csr.dtype) for _ in range(2)]
        self._b, self._x = (
            Owned(
                handle, f"Create{self._dense}", f"Destroy{self._dense}", n, *widths, array, *ending
            )
            for array in stand_ins
        )
        self._plan = Owned(handle, f"{self._routine}_createDescr", f"{self._routine}_destroyDescr")
        system = (library.on_host(1, csr.dtype), matrix, self._b, self._x, data_type)
        self._arguments = (*[_NO_TRANSPOSE] * len(shape), *system, _DEFAULT_ALGORITHM, self._plan)
        size = ctypes.c_size_t()
        handle.call(f"{self._routine}_bufferSize", *self._arguments, ctypes.byref(size))
        self._buffer = library.new_buffer(size.value)
        handle.call(f"{self._routine}_analysis", *self._arguments, self._buffer)

    def solve(self, b: Array, x: Array) -> None:
        call(f"{self._dense}SetValues", self._b, b)
        call(f"{self._dense}SetValues", self._x, x)
        self._handle.call(f"{self._routine}_solve", *self._arguments)

    def refresh(self, values: Array) -> None:
        """The plan holds a copy of the values, in an order of its own."""
        self._handle.call(f"{self._routine}_updateMatrix", self._plan, values, _UPDATE_ALL)
