"""Questions about arrays, with one wait each. CuPy's own `any` takes seconds to compile."""

import cupy
import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array
from krylovgpu.backends.cuda.launch import NO_VALUES, Kernels
from krylovgpu.backends.cuda.report import Report


def first_true(mask: Array) -> int | None:
    if mask.size > MAX_ENTRIES:
        return int(mask.argmax()) if mask.any() else None
    kernels = Kernels("structure", mask.size, NO_VALUES)
    report = Report(kernels.most_blocks)
    kernels.first_true(cupy.ascontiguousarray(mask, bool), report.pointer)
    from_the_end = int(report.read().max())
    return mask.size - from_the_end if from_the_end else None


def are_equal(*pairs: tuple[Array, Array]) -> bool:
    if any(ours.shape != theirs.shape for ours, theirs in pairs):
        return False
    differs = Report(1)
    for pair in pairs:
        dtype = np.result_type(pair[0].dtype, pair[1].dtype)
        dtype = dtype if dtype.itemsize >= 4 else np.dtype(np.int32)
        ours, theirs = (cupy.ascontiguousarray(array, dtype) for array in pair)
        if ours.data.ptr != theirs.data.ptr:
            kernels = Kernels("structure", ours.nbytes // 4, NO_VALUES)
            kernels.flag_difference(ours, theirs, differs.pointer)
    return not differs.read()[0]


def fetch(positions: Array, *arrays: Array) -> list[Array]:
    if not positions.size:
        return [np.empty(positions.shape, array.dtype) for array in arrays]
    wanted = Report(positions.size)
    wanted.figures[:] = positions.ravel()
    answers = [Report(-(-positions.size * array.itemsize // 8)) for array in arrays]
    for array, answer in zip(arrays, answers, strict=True):
        words = array.itemsize // 4
        kernels = Kernels("structure", positions.size * words, NO_VALUES)
        kernels.fetch(words, cupy.ascontiguousarray(array), wanted.pointer, answer.pointer)
    wanted.read()
    return [
        answer.figures.view(array.dtype)[: positions.size].reshape(positions.shape).copy()
        for array, answer in zip(arrays, answers, strict=True)
    ]
