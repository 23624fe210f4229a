"""The stock cuSPARSE recipes, in natural order, analysed once, with no checks.

CuPy binds neither SpSV nor `bsrsv2`, so the calls go through krylovgpu's thin cuSPARSE layer.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import cupy

from krylovgpu import backends
from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.cuda.cusparse import library
from krylovgpu.backends.cuda.cusparse.factorization import CusparseFactorizer
from krylovgpu.backends.cuda.cusparse.library import Handle, Owned, call
from krylovgpu.backends.cuda.cusparse.triangular import CusparseTriangle
from krylovgpu.triangular.triangle import Triangle

Solve = Callable[[Any, Any], None]
_BY_ROWS = _NO_TRANSPOSE = 0
_USE_LEVELS = 1


def scalar_recipe(A: Any, kind: str) -> Callable[[Any], Any]:
    """`csric02` or `csrilu02`, and SpSV."""
    backend, csr = backends.get("cuda"), Csr(A.indptr, A.indices, A.data.copy())
    if kind == "ic0":
        csr = Triangle.of(backend, csr, lower=True).cut(backend, csr.values)
    CusparseFactorizer(kind, csr).factorize(csr.values)
    lower = Triangle.of(backend, csr, lower=True, unit=kind == "ilu0")
    upper = lower.transposed(backend, True) if kind == "ic0" else Triangle.of(backend, csr, False)
    solves = (
        CusparseTriangle(t.cut(backend, csr.values), t.lower, t.unit).solve for t in (lower, upper)
    )
    return _in_turn(csr.n, *solves)


def block_recipe(indptr: Any, indices: Any, blocks: Any) -> Callable[[Any], Any]:
    """`bsrilu02` and `bsrsv2`, on a matrix that is already in BSR form."""
    handle, values, size = Handle(), blocks.copy(), blocks.shape[1]
    counts = (len(indptr) - 1, len(indices))

    def analysed(routine: str, leading: tuple[int, ...], lower: bool) -> tuple[Any, ...]:
        descriptor = Owned(handle, "CreateMatDescr", "DestroyMatDescr")
        if routine == "bsrsv2":
            call("SetMatFillMode", descriptor, int(not lower))
            call("SetMatDiagType", descriptor, int(lower))
        name = f"{routine.capitalize()}Info"
        info = Owned(handle, f"Create{name}", f"Destroy{name}")
        matrix, needed = (descriptor, values, indptr, indices, size, info), ctypes.c_int()
        handle.call(f"D{routine}_bufferSize", *leading, *counts, *matrix, ctypes.byref(needed))
        work = (_USE_LEVELS, library.new_buffer(needed.value))
        handle.call(f"D{routine}_analysis", *leading, *counts, *matrix, *work)
        return matrix, work

    def triangle(lower: bool) -> Solve:
        leading, one = (_BY_ROWS, _NO_TRANSPOSE), library.on_host(1, values.dtype)
        matrix, work = analysed("bsrsv2", leading, lower)
        return lambda b, x: handle.call(
            "Dbsrsv2_solve", *leading, *counts, one, *matrix, b, x, *work
        )

    matrix, work = analysed("bsrilu02", (_BY_ROWS,), lower=False)
    handle.call("Dbsrilu02", _BY_ROWS, *counts, *matrix, *work)
    return _in_turn(counts[0] * size, triangle(lower=True), triangle(lower=False))


def _in_turn(n: int, forward: Solve, backward: Solve) -> Callable[[Any], Any]:
    between = cupy.empty(n)

    def apply(r: Any) -> Any:
        z = cupy.empty(n)
        forward(cupy.ascontiguousarray(r), between)
        backward(between, z)
        return z

    return apply
