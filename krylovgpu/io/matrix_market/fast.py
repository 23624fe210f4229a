"""The fast reader: SciPy's threads parse the entries, each block once it is proven plain."""

from collections.abc import Iterator
from io import BufferedReader, RawIOBase
from typing import Any, TextIO

import numpy as np
import scipy

from krylovgpu.io.files import whole_line_blocks
from krylovgpu.io.matrix_market.assembly import Entries
from krylovgpu.io.matrix_market.header import Header
from krylovgpu.io.matrix_market.plain_lines import is_plain


class _NotPlainError(Exception):
    """The text has a line that SciPy might misread."""


class _Feed(RawIOBase):
    """A stream of blocks. A failure ends it and is kept, so that none unwinds through C++."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.failure: BaseException | None = None
        self._blocks, self._unread = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._unread = self._unread or memoryview(next(self._blocks, b""))
        except BaseException as failure:
            self.failure = failure
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def read_fast(text: TextIO, header: Header) -> Entries | None:
    """Read the rest of the file, or give up with None at anything unusual or wrong."""
    from scipy.io import mmread

    if not header.entries:
        return None
    feed = _Feed(_plain_blocks(text, header))
    options = {"spmatrix": False} if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else {}
    try:
        matrix = mmread(BufferedReader(feed, 1 << 19), **options)
    except (ValueError, OverflowError):
        matrix = None
    if feed.failure and not isinstance(feed.failure, _NotPlainError):
        raise feed.failure
    if feed.failure or matrix is None:
        return None
    indices, values = (matrix.coords, matrix.data) if header.index_columns else ((), matrix.ravel())
    return Entries(indices, values) if np.isfinite(values).all() else None


def _plain_blocks(text: TextIO, header: Header) -> Iterator[bytes]:
    # Integers are read as reals, so that no fraction is cut off; symmetry is applied later.
    field = ("pattern", "real", "complex")[header.value_columns]
    size = (*header.shape, header.entries) if header.index_columns else (header.entries, 1)
    banner = f"%%MatrixMarket matrix {header.layout} {field} general"
    yield f"{banner}\n{' '.join(map(str, size))}\n".encode()
    for block in filter(None, map(str.strip, whole_line_blocks(text))):
        lines = block.encode() + b"\n"
        if not is_plain(lines, header.index_columns, header.value_columns):
            raise _NotPlainError
        yield lines
