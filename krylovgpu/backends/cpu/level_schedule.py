"""Numbers that each row takes from the rows it waits for; the twin of `level_schedule.cu`."""

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.threads import serial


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


@serial
def colors(indptr: Array, indices: Array) -> Array:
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
