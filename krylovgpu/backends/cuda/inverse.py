"""The inverse of a small full matrix. cuSOLVER's takes milliseconds, which is most of a set-up."""

import math

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cuda.launch import GridKernels
from krylovgpu.backends.cuda.report import Report
from krylovgpu.backends.dense import by_pivoting
from krylovgpu.backends.protocol import DenseInverse

_MOST_ROWS, _TILE = 1024, 16
_MOST_ERROR = 1e-9


def invert(dense: Array, hermitian: bool) -> DenseInverse | None:
    n = len(dense)
    if n > _MOST_ROWS:
        return by_pivoting(cupy, dense, hermitian)
    kernels = GridKernels("inverse", (-(-n // _TILE) * _TILE) ** 2, dense.dtype)
    report, out = Report(kernels.most_blocks, 3), cupy.empty_like(dense)
    spare = cupy.empty(2 * dense.size, dense.dtype)
    kernels.invert(n, dense, int(hermitian), spare, out, report.pointer)
    figures = report.read().view(np.float64)
    total, (greatest, error) = sum(figures[:, 0].tolist()), figures[:, 1:].max(axis=0).tolist()
    is_sound = math.isfinite(total) and error <= _MOST_ERROR
    return DenseInverse(out, total, greatest) if is_sound else None
