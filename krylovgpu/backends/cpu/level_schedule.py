"""Numbers that each row takes from the rows it waits for: levels and greedy colours."""

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cpu.threads import serial
from krylovgpu.backends.protocol import ColorOrder


@serial
def levels(indptr: Array, indices: Array, lower: bool) -> Array:
    level = np.full(len(indptr) - 1, -1, np.int32)
    for step in range(len(level)):
        row = step if lower else len(level) - 1 - step
        deepest = -1
        for k in range(indptr[row], indptr[row + 1]):
            deepest = max(deepest, level[indices[k]])
        level[row] = deepest + 1
    return level


def color_order(csr: Csr) -> ColorOrder | None:
    colors = _colors(csr.indptr, csr.indices)
    if _clash(csr.indptr, csr.indices, colors):
        return None
    order, position = np.argsort(colors, kind="stable").astype(np.int32), np.empty_like(colors)
    position[order] = np.arange(csr.n, dtype=np.int32)
    return ColorOrder(order, position, (0, *np.cumsum(np.bincount(colors)).tolist()))


@serial
def _clash(indptr: Array, indices: Array, colors: Array) -> bool:
    clash = False
    for row in range(len(colors)):
        for k in range(indptr[row], indptr[row + 1]):
            clash |= indices[k] != row and colors[indices[k]] == colors[row]
    return clash


@serial
def _colors(indptr: Array, indices: Array) -> Array:
    color = np.full(len(indptr) - 1, -1, np.int32)
    barred_to = np.full(len(indptr), -1, np.int32)  # the last row that may not take each colour
    for row in range(len(color)):
        for k in range(indptr[row], indptr[row + 1]):
            if indices[k] < row:
                barred_to[color[indices[k]]] = row
        free = 0
        while barred_to[free] == row:
            free += 1
        color[row] = free
    return color
