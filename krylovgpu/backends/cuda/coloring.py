"""The multicolour order, in one round of launches; see `coloring.cu`."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda.counting import prefix_sum
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels, RowKernels, lanes_for
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.protocol import ColorOrder

_BINS = 64  # as in the kernels
_ROWS_A_RUN = 512


def color_order(csr: Csr) -> ColorOrder | None:
    n, runs = csr.n, csr.n // _ROWS_A_RUN + 1
    colors, clashes = _greedy_colors(csr)
    kernels, counts = Kernels("coloring", 32 * runs, NO_VALUES), cupy.empty(_BINS * runs, np.int32)
    kernels.count_colors(n, colors, counts)
    order, position, report = cupy.empty(n, np.int32), cupy.empty(n, np.int32), Report(_BINS + 1)
    starts = prefix_sum(counts).indptr
    kernels.sort_by_color(n, colors, starts, clashes, order, position, report.pointer)
    *bounds, clash = report.read().tolist()
    if clash:
        return None
    if bounds[-1] < n:  # more colours than bins
        order = cupy.argsort(colors[:n]).astype(np.int32)  # stable
        position[order] = cupy.arange(n, dtype=np.int32)
        bounds = [0, *np.cumsum(cupy.bincount(colors[:n]).get()).tolist()]
    return ColorOrder(order, position, tuple(bounds[: bounds.index(n) + 1]))


def _greedy_colors(csr: Csr) -> tuple[Array, Array]:
    """With one more entry at the end; and on the device, whether an entry joins two alike."""
    pattern, kernels = (csr.indptr, csr.indices), Kernels("coloring", csr.n, NO_VALUES)
    by_rows = RowKernels("coloring", csr.n, NO_VALUES, lanes_for(csr.mean_length / 4))
    links, colors, clashes = (cupy.empty(size, np.int32) for size in (csr.n, csr.n + 1, 2))
    kernels.link_rows(*pattern, links, colors, clashes)
    kernels.follow_links(links)
    by_rows.find_clash(*pattern, links, 1, clashes)
    kernels.color_rows(*pattern, links, clashes, colors)
    by_rows.find_clash(*pattern, colors, 0, clashes)
    return colors, clashes
