"""What all formats share: opening a file, reading it, and naming it in every error."""

import gzip
import math
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import NamedTuple, TextIO

from krylovgpu.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_BEST_GZIP_RATIO = 1032
# Small enough for work on a block to stay in the cache.
_BLOCK_CHARACTERS = 1 << 19


class Source(NamedTuple):
    """A file's uncompressed bytes, and an upper bound on their number."""

    stream: BufferedReader | gzip.GzipFile
    capacity: float


class FormatError(Exception):
    """A fault in a file's content; `open_source` turns it into an `InputError`."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def quoted(text: str) -> str:
    """Quote a piece of a file, cut to a length that suits a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:60] + "...")


def whole_line_blocks(text: TextIO) -> Iterator[str]:
    """Yield the rest of `text` in blocks that end where a line ends."""
    while block := text.read(_BLOCK_CHARACTERS):
        yield block + text.readline()


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a plain or gzip file; whatever goes wrong in reading it becomes an `InputError`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, not {type(path).__name__}")
    name = os.fspath(path)
    if os.path.isdir(name):
        raise InputError(f"{name}: this is a folder, not a file")
    try:
        with open(name, "rb") as file:
            status = os.fstat(file.fileno())
            # A pipe has no size.
            size = status.st_size if stat.S_ISREG(status.st_mode) else math.inf
            if file.peek().startswith(_GZIP_MAGIC):
                yield Source(gzip.GzipFile(fileobj=file), size * _BEST_GZIP_RATIO)
            else:
                yield Source(file, size)
    except FormatError as error:
        place = name if error.line is None else f"{name}, line {error.line}"
        raise InputError(f"{place}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip stream is truncated or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{name}: there is not enough free memory to read it") from None
