"""`csrilu02` and `csric02`: one analysis and one buffer for any number of factorisations."""

import ctypes

from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.library import Handle, Owned
from krylovgpu.backends.protocol import Array, Csr, Factorization

_USE_LEVELS = 1


class CusparseFactorizer:
    def __init__(self, kind: Factorization, csr: Csr) -> None:
        self._routine = f"csr{kind}2"
        self._typed = library.TYPE_LETTERS[csr.dtype.char] + self._routine
        self._indptr, self._indices = csr.indptr, csr.indices
        self._handle = handle = Handle()
        self._descriptor = Owned(handle, "CreateMatDescr", "DestroyMatDescr")
        info = f"{self._routine.capitalize()}Info"
        self._info = Owned(handle, f"Create{info}", f"Destroy{info}")
        if csr.n == 0:
            return
        size = ctypes.c_int()
        self._call("_bufferSize", csr.values, ctypes.byref(size))
        self._buffer = library.new_buffer(size.value)
        self._call("_analysis", csr.values, _USE_LEVELS, self._buffer)

    def factorize(self, values: Array) -> int | None:
        if len(values) == 0:
            return None
        self._call("", values, _USE_LEVELS, self._buffer)
        row = ctypes.c_int()
        query = f"X{self._routine}_zeroPivot"
        status = self._handle.call(query, self._info, ctypes.byref(row), allow=library.ZERO_PIVOT)
        return row.value if status == library.ZERO_PIVOT else None

    def _call(self, phase: str, values: Array, *last: object) -> None:
        sizes = (len(self._indptr) - 1, len(self._indices))
        matrix = (self._descriptor, values, self._indptr, self._indices)
        self._handle.call(self._typed + phase, *sizes, *matrix, self._info, *last)
