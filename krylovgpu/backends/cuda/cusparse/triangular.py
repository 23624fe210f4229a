"""SpSV, the successor of `csrsv2`: one analysis, kept in its buffer, for any number of solves."""

import ctypes

import cupy
import numpy as np

from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle, Owned, call
from krylovgpu.backends.protocol import Array, Csr

_INDEX_32, _BASE_ZERO = 2, 0
_FILL_MODE, _DIAGONAL_TYPE = 0, 1
_NO_TRANSPOSE = _DEFAULT_ALGORITHM = _UPDATE_ALL = 0


class SpSV:
    def __init__(self, csr: Csr, lower: bool, unit: bool) -> None:
        self._csr = csr
        if csr.nnz == 0:  # the identity, which cuSPARSE has no arrays for
            return
        self._handle = handle = Handle()
        n, data_type = ctypes.c_int64(csr.n), library.DATA_TYPES[csr.dtype.char]
        layout = (csr.indptr, csr.indices, csr.values, _INDEX_32, _INDEX_32, _BASE_ZERO, data_type)
        matrix = Owned(handle, "CreateCsr", "DestroySpMat", n, n, ctypes.c_int64(csr.nnz), *layout)
        for attribute, value in [(_FILL_MODE, not lower), (_DIAGONAL_TYPE, unit)]:
            setting = ctypes.byref(ctypes.c_int(value))
            call("SpMatSetAttribute", matrix, attribute, setting, ctypes.c_size_t(4))
        # The analysis wants vectors to look at; each solve points the descriptors at its own.
        stand_ins = cupy.zeros((2, csr.n), csr.dtype)
        self._b, self._x = (
            Owned(handle, "CreateDnVec", "DestroyDnVec", n, vector, data_type)
            for vector in stand_ins
        )
        self._plan = Owned(handle, "SpSV_createDescr", "SpSV_destroyDescr")
        one = np.ones(1, csr.dtype).ctypes.data_as(ctypes.c_void_p)  # keeps its array alive
        system = (_NO_TRANSPOSE, one, matrix, self._b, self._x)
        self._arguments = (*system, data_type, _DEFAULT_ALGORITHM, self._plan)
        size = ctypes.c_size_t()
        handle.call("SpSV_bufferSize", *self._arguments, ctypes.byref(size))
        self._buffer = library.new_buffer(size.value)
        handle.call("SpSV_analysis", *self._arguments, self._buffer)

    def solve(self, b: Array, x: Array) -> None:
        if self._csr.nnz == 0:
            x[...] = b
            return
        call("DnVecSetValues", self._b, b)
        call("DnVecSetValues", self._x, x)
        self._handle.call("SpSV_solve", *self._arguments)

    def set_values(self, values: Array) -> None:
        if self._csr.nnz == 0:
            return
        self._csr.values[:] = values
        # The plan holds a copy of the values, in an order of its own.
        self._handle.call("SpSV_updateMatrix", self._plan, self._csr.values, _UPDATE_ALL)
