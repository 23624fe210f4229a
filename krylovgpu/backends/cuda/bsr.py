"""A stored matrix of blocks; see `bsr.cu`."""

import cupy

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales, width_of
from krylovgpu.backends.cuda.launch import Kernels, lane_bits_for
from krylovgpu.backends.protocol import Relaxation

_COLUMNS_A_LANE = 8


class BsrMatrix:
    def __init__(self, bsr: Csr, dtype: DType) -> None:
        self._bsr = bsr.with_values(bsr.values.astype(dtype, copy=False))
        self._by_width: dict[int, tuple[Kernels, int]] = {}

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        bsr, width = self._bsr, width_of(x)
        if width not in self._by_width:
            rows, columns = bsr.block
            lane_bits = lane_bits_for(
                max(rows, bsr.mean_length * columns / _COLUMNS_A_LANE) * width
            )
            shape = {"BSR_ROWS": rows, "BSR_COLUMNS": columns, "VECTOR": "T"}
            kernels = Kernels("bsr", bsr.n << lane_bits, bsr.dtype, 0, width, **shape)
            self._by_width[width] = kernels, lane_bits
        kernels, lane_bits = self._by_width[width]
        kernels.relax(lane_bits, bsr.indptr, bsr.indices, bsr.values, x, out, *how)

    def to_csr(self, with_values: bool = True) -> Csr:
        return self._bsr

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        cupy.copyto(self._bsr.values, csr.values)
