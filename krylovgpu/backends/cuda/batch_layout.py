"""How `batch.cu` is built for a batch, and where it keeps things. This module needs no GPU."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import MAX_ENTRIES, Array, Csr, widened
from krylovgpu.backends.batch import WORK_VECTORS, Batch, Ending, Rules

# A block's memory. As many of the first four as fit are in shared memory; the rest are read seldom.
_PARTS = ("VECTORS", "VALUES", "HESSENBERG", "BASIS", "RESIDUAL", "KEPT", "SCALES", "ITERATE")
_HOT_PARTS = 4
_RESIDENT_THREADS = 512  # on a multiprocessor, at least; this caps their registers
_BYTES_A_THREAD = 448  # of shared memory, at which that many threads fill an H100's
_MOST_THREADS = 512  # in a block
_SLICE = 32
_IS_DOUBLE = {name: kind is float for name, kind in Rules.__annotations__.items()}
RULES_TYPE = np.dtype([(name, "f8" if double else "i8") for name, double in _IS_DOUBLE.items()])


class Layout(NamedTuple):
    threads: int
    shared_parts: int
    shared_bytes: int
    offsets: list[int]  # of each part, in shared memory or in the block's share of global memory
    spilled_bytes: int


def slices_of(pattern: Csr) -> tuple[Array, Array]:
    """Where each slice starts, and the column for each slot; see `Workspace` in the kernels."""
    n, lengths = pattern.n, np.diff(pattern.indptr)
    widths = np.maximum.reduceat(lengths, np.arange(0, n, _SLICE))
    starts = np.zeros(len(widths) + 1, np.int64)
    np.cumsum(widths, out=starts[1:])
    starts *= _SLICE
    if starts[-1] > MAX_ENTRIES - 4 * _SLICE:
        raise MemoryError(f"one member of the batch would take {starts[-1]:,} padded entries")
    rows = np.arange(n)
    shifts = starts[rows // _SLICE] + rows % _SLICE - _SLICE * pattern.indptr[:-1].astype(np.int64)
    columns = np.zeros(starts[-1], np.int32)
    columns[shifts.repeat(lengths) + _SLICE * np.arange(pattern.nnz)] = pattern.indices
    return starts.astype(np.int32), columns


def layout_of(batch: Batch, slots: int, most_shared_bytes: int) -> Layout:
    """It does not depend on the number of members, and so neither do the bits of their answers."""
    n, rules = batch.pattern.n, batch.rules
    value, wide = batch.b.dtype.itemsize, widened(batch.b.dtype).itemsize
    hot = [(WORK_VECTORS[batch.method] + 1) * n * value, slots * value]
    hot += [rules.hessenberg_size * wide, rules.restart * n * value]
    sizes = [-(-size // 16) * 16 for size in (*hot, n * wide, n * wide, n * 8, n * value)]
    parts = sum(end <= most_shared_bytes for end in accumulate(sizes[:_HOT_PARTS]))
    *shared, shared_bytes = accumulate(sizes[:parts], initial=0)
    *spilled, spilled_bytes = accumulate(sizes[parts:], initial=0)
    wanted = min(n, -(-(shared_bytes or sizes[0]) // _BYTES_A_THREAD), _MOST_THREADS)
    threads = max(_SLICE, 1 << (wanted - 1).bit_length())
    return Layout(threads, parts, shared_bytes, shared + spilled, spilled_bytes)


def defines_for(method: str, threads: int, shared_parts: int, is_wide: bool) -> dict[str, object]:
    """`is_wide` says that the caller's values are of the widened type, and not that of `b`."""
    fields = (f"{'double' if double else 'Index'} {name};" for name, double in _IS_DOUBLE.items())
    return {
        "METHOD": method,
        "GIVEN": "Wide" if is_wide else "T",
        "THREADS": threads,
        "LEAST_BLOCKS": max(1, _RESIDENT_THREADS // threads),
        "SHARED_PARTS": shared_parts,
        "ENDINGS": ", ".join(Ending.__members__),
        "PARTS": ", ".join(_PARTS),
        "RULES": " ".join(fields),
    }
