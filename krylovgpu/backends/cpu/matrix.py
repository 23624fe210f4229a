"""A stored matrix and its product."""

import numpy as np
from numba import prange

from krylovgpu.backends.cpu.common import abs2, add_up, bounds, partial_sums, wide_product
from krylovgpu.backends.cpu.threads import threaded
from krylovgpu.backends.protocol import Array, Csr


class CsrMatrix:
    capturable = True

    def __init__(self, csr: Csr) -> None:
        self._csr = csr.copy()
        self._arrays = unsigned_arrays(self._csr)
        self._partials = partial_sums(csr.n, csr.dtype)
        self._unused_sums = np.zeros(2, self._partials.dtype)

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        # One build serves both uses: the sums cost far less than compiling a second would.
        if w is None:
            w, sums = x, self._unused_sums
        _multiply(self._partials, *self._arrays, x, y, w, sums)

    def to_csr(self) -> Csr:
        return self._csr

    def set_values(self, csr: Csr) -> None:
        self._csr.values[:] = csr.values


def unsigned_arrays(csr: Csr) -> tuple[Array, Array, Array]:
    """Views that spare each access the test for a negative index."""
    return csr.indptr.view(np.uint32), csr.indices.view(np.uint32), csr.values


@threaded(reorder_sums=False)
def _multiply(
    partials: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    y: Array,
    w: Array,
    sums: Array,
) -> None:
    for chunk in prange(len(partials)):
        first, last = bounds(chunk, len(y))
        wy, yy = partials.dtype.type(0), 0.0
        for i in range(first, last):
            total = y.dtype.type(0)
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + np.uint64(1)])):
                total += values[k] * x[indices[k]]
            y[i] = total
            wy += wide_product(w[i], total)
            yy += abs2(total)
        partials[chunk, 0], partials[chunk, 1] = wy, yy
    add_up(partials, sums, 2)
