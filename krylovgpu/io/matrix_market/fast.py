"""The fast reader: SciPy's threads parse the entries, each block once it is proven plain."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import IO

import numpy as np

from krylovgpu.io.matrix_market.careful import check_last_line
from krylovgpu.io.matrix_market.header import Header
from krylovgpu.io.matrix_market.plain_lines import is_plain
from krylovgpu.io.source import AS_SPARSE_ARRAY
from krylovgpu.io.symmetry import Entries

# Small enough for work on a block to stay in the cache.
_BLOCK_BYTES = 3 << 17
# Enough to keep the proof busy; blocks that wait longer drop out of the cache.
_BLOCKS_AHEAD = 8
_LONGEST_LINE = 1 << 16


class _NotPlainError(Exception):
    """The text has a line that SciPy might misread."""


class _Feed:
    """A stream of blocks. A failure ends it and is kept, so that none unwinds through C++."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.failure: BaseException | None = None
        # SciPy would take an empty block for the end.
        self._blocks = filter(None, blocks)

    def read(self, size: int = -1) -> bytes:
        # SciPy asks for 1 KiB at a time, but takes all that it gets, as its own text wrapper needs.
        try:
            return next(self._blocks, b"")
        except BaseException as failure:
            self.failure = failure
            return b""


def read_fast(stream: IO[bytes], header: Header) -> Entries | None:
    """Read the file's entries, or give up with None at anything unusual or wrong."""
    from scipy.io import mmread

    if not header.entries or header.index_columns == 1 or not _skip_header(stream, header):
        return None
    # One thread: the proof's many short calls would keep a second waiting for the GIL.
    with ThreadPoolExecutor(1) as prover:
        feed = _Feed(_plain_text(stream, header, prover))
        try:
            matrix = mmread(feed, **AS_SPARSE_ARRAY)
        except (ValueError, OverflowError):
            matrix = None
    if feed.failure and not isinstance(feed.failure, _NotPlainError):
        raise feed.failure
    if feed.failure or matrix is None:
        return None
    indices, values = (matrix.coords, matrix.data) if header.index_columns else ((), matrix.ravel())
    return Entries(indices, values) if np.isfinite(values).all() else None


def _skip_header(stream: IO[bytes], header: Header) -> bool:
    # Lines of bytes are the lines of the text, unless a carriage return ends one by itself.
    stream.seek(0)
    lines = (stream.readline(_LONGEST_LINE) for _ in range(header.size_line))
    return all(line.endswith(b"\n") and b"\r" not in line[:-2] for line in lines)


def _plain_text(stream: IO[bytes], header: Header, prover: Executor) -> Iterator[bytes]:
    # Integers are read as reals, so that no fraction is cut off; symmetry is applied later.
    field = ("pattern", "real", "complex")[header.value_columns]
    size = (*header.shape, header.entries) if header.index_columns else (header.entries, 1)
    banner = f"%%MatrixMarket matrix {header.layout} {field} general"
    yield f"{banner}\n{' '.join(map(str, size))}\n".encode()
    proofs: deque[Future[bytes]] = deque()
    previous = b""
    while block := stream.read(_BLOCK_BYTES):
        block += (rest := stream.readline(_LONGEST_LINE))
        if len(rest) == _LONGEST_LINE:
            raise _NotPlainError
        proofs.append(prover.submit(_proven, block, previous, header))
        previous = block
        if len(proofs) > _BLOCKS_AHEAD:
            yield proofs.popleft().result()
    yield from map(Future.result, proofs)


def _proven(block: bytes, previous: bytes, header: Header) -> bytes:
    columns = header.index_columns, header.value_columns
    if is_plain(block, *columns):
        return block
    # Blank lines are common at a file's two ends, and so is a missing newline.
    if not (lines := block.strip()):
        return b""
    if not is_plain(lines := lines + b"\n", *columns):
        raise _NotPlainError
    check_last_line((previous + block).decode(errors="replace"), header)
    return lines
