"""The CPU's implementation of `Backend`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from krylovgpu.backends.cpu import structure
from krylovgpu.backends.cpu.common import partial_sums
from krylovgpu.backends.cpu.factorization import RowFactorizer
from krylovgpu.backends.cpu.loop import HostLoop
from krylovgpu.backends.cpu.matrix import CsrMatrix
from krylovgpu.backends.cpu.triangular import Substitution, count_levels
from krylovgpu.backends.protocol import Array, Csr, DType, Factorization, reporting_exhaustion


class Kernels:
    """The functions of one module, with their space for partial sums filled in."""

    def __init__(self, family: str, partials: Array) -> None:
        self._module = import_module(f"{__package__}.{family}")
        self._partials = partials

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        kernel = partial(getattr(self._module, name), self._partials)
        setattr(self, name, kernel)
        return kernel


class CpuBackend:
    name = "cpu"
    xp: Any = np
    triangular_methods: tuple[str, ...] = ("native",)

    def active(self) -> AbstractContextManager[None]:
        return reporting_exhaustion("The host")

    def adopt(self, array: Array, dtype: DType | None = None) -> Array:
        if not isinstance(array, np.ndarray):
            array = array.get()
        # Numba would compile every kernel again for read-only or unaligned arrays.
        return np.require(array, dtype, ["C", "A", "W", "E"])

    def to_host(self, array: Array) -> Array:
        return array

    def assign(self, target: Array, host: Array) -> None:
        target[...] = host

    def to_sparse(self, csr: Csr) -> Any:
        return sp.csr_array((csr.values, csr.indices, csr.indptr), (csr.n, csr.n), copy=True)

    def from_triplets(self, n: int, rows: Array, columns: Array, values: Array) -> Csr:
        tidy = sp.coo_array((values, (rows, columns)), shape=(n, n)).tocsr()
        indptr, indices = (a.astype(np.int32, copy=False) for a in (tidy.indptr, tidy.indices))
        return Csr(indptr, indices, tidy.data)

    def entry_rows(self, indptr: Array, nnz: int) -> Array:
        return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))

    def locate(self, csr: Csr, rows: Array, columns: Array) -> Array:
        positions = np.empty(len(rows), np.int32)
        structure.locate(csr.indptr, csr.indices, rows, columns, positions)
        return positions

    def first_asymmetry(self, csr: Csr, roots: Array, tolerance: float) -> int | None:
        position = structure.first_asymmetry(csr.indptr, csr.indices, csr.values, roots, tolerance)
        return None if position < 0 else position

    def count_levels(self, csr: Csr, lower: bool) -> int:
        return count_levels(csr, lower)

    def matrix(self, csr: Csr) -> CsrMatrix:
        return CsrMatrix(csr)

    def triangular_solver(self, csr: Csr, lower: bool, unit: bool) -> Substitution:
        return Substitution(csr, lower, unit)

    def factorizer(self, kind: Factorization, csr: Csr) -> RowFactorizer:
        return RowFactorizer(kind, csr)

    def kernels(self, family: str, n: int, dtype: DType, sums: int = 2) -> Kernels:
        return Kernels(family, partial_sums(n, dtype, sums))

    def monitor(self) -> Array:
        return np.zeros(2, np.int64)

    def loop(
        self, step: Callable[[], None], monitor: Array, square: Array, capturable: bool
    ) -> HostLoop:
        return HostLoop(step, monitor, square)
