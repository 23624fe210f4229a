"""The one pattern of a batch. It is as small as one member, so it is analysed on the host."""

from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.matrices import StoredMatrix


class Pattern(StoredMatrix):
    """`csr` has sorted, unique indices; the caller's `stored` entries need not."""

    def __init__(self, given: Any) -> None:
        super().__init__("pattern", given)
        if self._format != "csr":
            raise InputError(
                "pattern must be a CSR matrix, since the order of its entries is that of values, "
                f"but its format is {self._format}. Convert it first, and take values in the "
                "order of the converted matrix."
            )
        host, n = backends.get("cpu"), self.n
        indptr, self.stored = self._pointers(host, self._given, n)
        indices = self._indices(host, self._given.indices[: self.stored], "column", n)
        self._keys = self._stored_keys = self._key(host.entry_rows(indptr, self.stored), indices)
        if (self._keys[1:] <= self._keys[:-1]).any():
            self._keys = np.unique(self._keys)
            indptr = np.searchsorted(self._keys, self._key(np.arange(n + 1), 0)).astype(np.int32)
            indices = (self._keys % n).astype(np.int32)
        self.csr = Csr(indptr, indices, indices[:0])
        self.diagonal = self._locate(np.arange(n), np.arange(n))

    def mirrors(self) -> Array:
        """The position of the entry across the diagonal from each, or −1."""
        return self._locate(self.csr.indices, self._keys // self.n)

    def describe(self, stored: int) -> str:
        row, column = divmod(self._stored_keys[stored], self.n)
        return f"A[{row}, {column}]"

    def in_order(self, backend: Backend, values: Array) -> Array:
        """A column for each entry of `csr`. Duplicates are added in the order they are stored."""
        if self._keys is self._stored_keys:
            return values
        order = np.argsort(self._stored_keys, kind="stable")
        starts: Array = np.searchsorted(self._stored_keys[order], self._keys)
        copies = np.diff(starts, append=self.stored)
        summed, repeated = values.take(backend.adopt(order[starts]), 1), np.arange(len(starts))
        for rank in range(1, copies.max()):
            repeated = repeated[copies[repeated] > rank]
            sources = backend.adopt(order[starts[repeated] + rank])
            summed[:, backend.adopt(repeated)] += values.take(sources, 1)
        return backend.adopt(summed)

    def _key(self, rows: Array, columns: Array) -> Array:
        return rows.astype(np.int64) * self.n + columns

    def _locate(self, rows: Array, columns: Array) -> Array:
        keys = self._key(rows, columns)
        positions = np.searchsorted(self._keys, keys)
        return np.where(np.append(self._keys, -1)[positions] == keys, positions, -1).astype("i4")
