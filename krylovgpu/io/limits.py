"""The most that a file may announce, checked before anything is allocated."""

import math
import os

from krylovgpu.backends.arrays import MAX_ENTRIES
from krylovgpu.io.faults import FormatError


def check_capacity(claim: str, needed: int, capacity: int, line: int | None = None) -> None:
    """Refuse a header whose `claim` takes more bytes than the file has."""
    if needed > capacity:
        raise FormatError(
            f"the header announces {claim}, more than the file can hold: "
            "it is truncated, or the header is wrong",
            line,
        )


def check_memory(what: str, needed: int, line: int | None = None) -> None:
    """Refuse something that takes more bytes than this computer has."""
    if needed > (memory := _physical_memory()):
        raise FormatError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, "
            f"and this computer has {memory / 1e9:,.1f} GB",
            line,
        )


def check_size(
    shape: tuple[int, int], entries: int, itemsize: int, line: int | None = None
) -> None:
    """Refuse a matrix that 32-bit indices or this computer's memory cannot hold."""
    for count, what in zip((*shape, entries), ("rows", "columns", "entries"), strict=True):
        if count > MAX_ENTRIES:
            raise FormatError(f"{count:,} {what} are more than the limit of 2**31 - 1", line)
    # Triplets and CSR exist side by side, and a matrix is of no use without room for x and A x.
    needed = entries * (12 + 2 * itemsize) + 4 * shape[0] + itemsize * sum(shape)
    check_memory(f"a {shape[0]:,} × {shape[1]:,} matrix with {entries:,} entries", needed, line)


def _physical_memory() -> float:
    # Windows has no sysconf, but it does not overcommit either: there, allocation fails cleanly.
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
