"""A rank's entries outside its diagonal block: their part in a product, an update and symmetry."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import Apply, Backend, Relaxation
from krylovgpu.distributed.halo import Exchange, Halo
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import outside_pattern
from krylovgpu.inputs.properties import asymmetry_tolerance, not_hermitian, take_diagonal
from krylovgpu.inputs.vectors import first_true
from krylovgpu.operators.operator import Operator


@dataclass(frozen=True)
class OffDiagonal:
    halo: Halo
    values: Array

    def on_pattern(self, old: Any) -> "OffDiagonal":
        halo = self.halo
        positions = old.halo.find(halo.rows, halo.ghosts[halo.slots])
        if (entry := first_true(positions < 0)) is not None:
            raise outside_pattern(self._describe(entry))
        values = np.zeros(len(old.values), self.values.dtype)
        values[positions] = self.values
        return OffDiagonal(old.halo, values)

    def require_hermitian(self, backend: Backend, block: Csr, user: str) -> None:
        """Each entry travels to the owner of its column, who compares it with its mirror."""
        halo, ranks = self.halo, self.halo.ranks
        roots = np.sqrt(np.abs(backend.to_host(take_diagonal(backend, block))))
        entries = (
            halo.rows + ranks.first_row,
            halo.ghosts[halo.slots],
            self.values,
            roots[halo.rows],
        )
        parcels: list[Any] = [None] * ranks.size
        for rank, part in halo.incoming.items():
            chosen = (halo.slots >= part.start) & (halo.slots < part.stop)
            parcels[rank] = [array[chosen] for array in entries]
        received = ranks.comm.alltoall(parcels)
        with ranks.agreeing():
            for rows, columns, values, their_roots in filter(None, received):
                own = columns - ranks.first_row
                mirrors = np.append(self.values, 0)[halo.find(own, rows)]
                scales = np.maximum(abs(values), their_roots * roots[own])
                k = first_true(
                    abs(values - mirrors.conj()) > asymmetry_tolerance(block.dtype) * scales
                )
                if k is not None:
                    raise not_hermitian(user, "A", rows[k], columns[k], values[k], mirrors[k])

    def row_maxima(self) -> Array:
        largest = np.zeros(self.halo.n)
        np.maximum.at(largest, self.halo.rows, abs(self.values))
        return largest

    def product(
        self, backend: Backend, dtype: DType, position: Array | None
    ) -> Callable[[Operator], Operator]:
        with np.errstate(over="ignore"):
            if (entry := first_true(~np.isfinite(self.values.astype(dtype)))) is not None:
                raise InputError(f"{self._describe(entry)} is too large for {dtype}")
        # True residuals take the widened type, and the caller's own values.
        borders = {kind: _Border(self, backend, kind, position) for kind in {dtype, widened(dtype)}}
        return partial(_Whole, borders)

    def _describe(self, entry: int) -> str:
        halo = self.halo
        return f"A[{halo.rows[entry] + halo.ranks.first_row}, {halo.ghosts[halo.slots[entry]]}]"


class _Border:
    """The rows that have entries outside the block, as a small matrix over the ghosts."""

    def __init__(
        self, coupling: OffDiagonal, backend: Backend, dtype: DType, position: Array
    ) -> None:
        halo, index = coupling.halo, np.dtype(np.int32)
        rows, starts = np.unique(halo.rows, return_index=True)
        indptr, slots, self._rows, shared = (
            backend.adopt(array, index)
            for array in (np.append(starts, len(halo.rows)), halo.slots, rows, halo.shared)
        )
        if position is not None:
            self._rows, shared = position[self._rows], position[shared]
        values = backend.adopt(coupling.values, dtype)
        self._matrix = backend.matrix(Csr(indptr, slots, values, columns=len(halo.ghosts)))
        self._products, self._magnitudes = backend.xp.empty((2, len(rows)), dtype)
        self._kernels = backend.kernels(Vectors, len(rows), dtype, sums=0)
        self.exchange = Exchange(halo, backend, shared, dtype)

    def add_product(self, ghosts: Array, y: Array, magnitudes: Array = None) -> None:
        if magnitudes is None:
            self._matrix.relax(ghosts, self._products, Relaxation())
        else:
            self._matrix.multiply_with_magnitudes(ghosts, self._products, self._magnitudes)
            self._kernels.add_at(self._rows, self._magnitudes, magnitudes)
        self._kernels.add_at(self._rows, self._products, y)


class _Whole(Operator):
    """The messages travel while the diagonal block multiplies."""

    is_recordable = takes_blocks = False

    def __init__(self, borders: dict[DType, _Border], block: Operator) -> None:
        super().__init__(block.backend, block.n, block.dtype)
        self._borders, self._block = borders, block

    def bind(self, width: int = 1) -> Apply:
        multiply, border = self._block.bind(), self._borders[self.dtype]

        def apply(x: Array, y: Array) -> None:
            border.exchange.begin(x)
            multiply(x, y)
            border.add_product(border.exchange.finish(), y)

        return apply

    def apply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        border = self._borders[x.dtype]
        border.exchange.begin(x)
        self._block.apply_with_magnitudes(x, y, magnitudes)
        border.add_product(border.exchange.finish(), y, magnitudes)
