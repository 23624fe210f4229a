"""Solving a batch in one launch; see `batch.cu`."""

import time
from itertools import accumulate

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.batch import Batch, Figures
from krylovgpu.backends.cuda.batch_layout import RULES_TYPE, defines_for, layout_of, slices_of
from krylovgpu.backends.cuda.launch import BlockKernels, as_struct, most_shared_bytes
from krylovgpu.backends.cuda.report import Report

_MOST_SPILLED_BYTES = 2**30  # over all blocks, unless one alone needs more
_SPIN_SECONDS, _NAP_SECONDS = 0.05, 0.001


def solve_batch(batch: Batch) -> tuple[Array, Figures]:
    (count, n), dtype, pattern = batch.b.shape, batch.b.dtype, batch.pattern
    starts, columns = slices_of(pattern)
    layout = layout_of(batch, len(columns), most_shared_bytes(cupy.cuda.runtime.getDevice()))
    is_wide = batch.values.dtype != dtype
    kernels = BlockKernels(
        "batch",
        count,
        dtype,
        _MOST_SPILLED_BYTES // layout.spilled_bytes,
        layout.shared_bytes,
        **defines_for(batch.method, layout.threads, layout.shared_parts, is_wide),
    )
    # One copy takes the ticket counter and all the indices to the device.
    parts = [pattern.indptr, pattern.indices, batch.diagonal, batch.mirrors, starts, columns]
    packed = cupy.asarray(np.concatenate([np.zeros(2, np.int32), *parts]))
    addresses = accumulate((part.nbytes for part in parts[:-1]), initial=packed.data.ptr + 8)
    x, figures = cupy.empty((count, n), dtype), cupy.empty((len(Figures._fields), count))
    spill, stop = cupy.empty(kernels.most_blocks * layout.spilled_bytes, np.uint8), Report(1)
    offsets = as_struct(*layout.offsets, layout.spilled_bytes)
    rules = np.array([tuple(batch.rules)], RULES_TYPE)
    arrays = (batch.values, batch.b, batch.x0, x, figures, spill)
    try:
        kernels.solve_members(
            n, as_struct(*addresses), *arrays, offsets, rules, packed, stop.pointer
        )
        _wait()
    finally:
        stop.figures[0] = 1
        stop.read()  # the kernel uses all this memory until it has ended
    return x, Figures(*figures.get())


def _wait() -> None:
    """In Python, which sees no Ctrl-C while the driver waits."""
    end, began = cupy.cuda.get_current_stream().record(), time.perf_counter()
    while not end.done:
        if time.perf_counter() - began > _SPIN_SECONDS:
            time.sleep(_NAP_SECONDS)
