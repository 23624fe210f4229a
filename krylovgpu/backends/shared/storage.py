"""A shared matrix in the back end's own storage, with the messages around its product."""

from functools import partial
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales, rows_of_blocks
from krylovgpu.backends.kernels import Vectors
from krylovgpu.backends.protocol import ApplyWithDots, Backend, CycleMatrix, Matrix, Relaxation
from krylovgpu.backends.shared.halo import Halo, parts_of


def store(
    backend: Backend, csr: Csr, dtype: DType | None = None, scales: Scales = UNSCALED
) -> Matrix:
    """Of BSR, it has only what a `CycleMatrix` has. The scales of columns include the ghosts'."""
    dtype = csr.dtype if dtype is None else dtype
    is_scalar = csr.values.ndim == 1
    local: Any = (
        backend.matrix(csr, dtype, scales) if is_scalar else backend.block_matrix(csr, dtype)
    )
    if csr.halo is None:
        return local
    return (_WithTerms if csr.row_halo else _WithGhosts)(backend, csr, local, dtype)


class _Messages:
    """For vectors of one type, whose entries are `size` numbers each."""

    def __init__(self, backend: Backend, halo: Halo, dtype: DType, size: int, back: bool) -> None:
        ends = [(len(halo.shared), halo.outgoing), (len(halo.ghosts), halo.incoming)]
        (sent, sends), (received, receives) = ends[::-1] if back else ends
        self.outbox, self._inbox = (
            backend.pinned_buffer(count * size, dtype, halo.ranks.takes_device_buffers)
            for count in (sent, received)
        )
        self._has_neighbours = bool(sends or receives)
        self._post = partial(
            halo.ranks.post,
            parts_of(self.outbox.buffer, sends, size),
            parts_of(self._inbox.buffer, receives, size),
        )

    def begin(self) -> None:
        if self._has_neighbours:  # the device is then also done with the last values received
            self.outbox.to_buffer()
        self._wait = self._post()

    def finish(self, target: Array) -> None:
        self._wait()
        if len(target):
            target[...] = self._inbox.from_buffer()


class _Ghosts:
    """Copies a vector to where its ghosts can follow it, while they travel."""

    def __init__(self, backend: Backend, halo: Halo, dtype: DType, size: int) -> None:
        self._messages = _Messages(backend, halo, dtype, size, back=False)
        self._shared = backend.adopt(rows_of_blocks(np, halo.shared, size))
        self._kernels = backend.kernels(Vectors, len(self._shared), dtype, sums=0)
        self._whole = backend.xp.empty(halo.width * size * bool(len(halo.ghosts)), dtype)
        self._own, self._ghosts = self._whole[: halo.n * size], self._whole[halo.n * size :]

    def __call__(self, x: Array) -> Array:
        if len(self._shared):
            self._kernels.gather(self._shared, x, self._messages.outbox.array)
        self._messages.begin()
        if len(self._whole):
            self._own[...] = x
        self._messages.finish(self._ghosts)
        return self._whole if len(self._whole) else x


class _WithGhosts:
    """For single vectors. Its products use buffers of its own, so they cannot overlap."""

    def __init__(self, backend: Backend, csr: Csr, local: Matrix, dtype: DType) -> None:
        assert csr.halo
        self._local, self._halos, self._has_rows = local, (csr.halo, csr.row_halo), csr.n > 0
        self._new_ghosts = partial(_Ghosts, backend, csr.halo, size=csr.block[1])
        self._ghosts = {dtype: self._new_ghosts(dtype)}

    def _extended(self, x: Array) -> Array:
        if x.dtype not in self._ghosts:  # true residuals take the widened type
            self._ghosts[x.dtype] = self._new_ghosts(x.dtype)
        return self._ghosts[x.dtype](x)

    def bind(self, width: int = 1) -> ApplyWithDots:
        multiply = self._local.bind()
        return lambda x, y, w=None, sums=None: multiply(self._extended(x), y, w, sums)

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        self._local.multiply_with_magnitudes(self._extended(x), y, magnitudes)

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        x = self._extended(x)
        if self._has_rows:
            self._local.relax(x, out, how)

    def to_csr(self, with_values: bool = True) -> Csr:
        return self._local.to_csr(with_values).with_halos(*self._halos)

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        self._local.set_values(csr, scales)


class _WithTerms(_WithGhosts):
    """The terms of other ranks' rows travel to them. A second matrix adds all, in one order."""

    def __init__(self, backend: Backend, csr: Csr, local: Matrix, dtype: DType) -> None:
        super().__init__(backend, csr, local, dtype)
        assert csr.row_halo
        rows, size = csr.row_halo, csr.block[0]
        self._messages = _Messages(backend, rows, dtype, size, back=True)
        self._terms = terms = backend.xp.empty((csr.n + len(rows.shared)) * size, dtype)
        self._mine, self._received = terms[: csr.n * size], terms[csr.n * size :]
        self._sent = self._mine[rows.n * size :]
        summing = _summing(rows, csr.values.shape[1:2] * 2, dtype).mapped(backend.adopt)
        self._sum: CycleMatrix = store(backend, summing)

    def bind(self, width: int = 1) -> ApplyWithDots:
        return lambda x, y, w=None, sums=None: self.relax(x, y, Relaxation())

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        super().relax(x, self._mine, Relaxation())
        if len(self._sent):
            self._messages.outbox.array[...] = self._sent
        self._messages.begin()
        self._messages.finish(self._received)
        if len(out):
            self._sum.relax(self._terms, out, how)


def _summing(rows: Halo, block: tuple[int, ...], dtype: DType) -> Csr:
    """On the host. Its columns are this rank's terms, and then those that it receives."""
    targets = np.append(np.arange(rows.n), rows.shared)
    order = np.argsort(targets, kind="stable")
    indptr = np.searchsorted(targets[order], np.arange(rows.n + 1))
    columns = np.where(order < rows.n, order, order + len(rows.ghosts))
    ones = np.broadcast_to(np.eye(block[0]) if block else 1, (len(order), *block)).astype(
        dtype, "C"
    )
    width = rows.width + len(rows.shared)
    return Csr(indptr.astype(np.int32), columns.astype(np.int32), ones, columns=width)
