"""Opening a file of any format, and naming it in every error."""

import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from typing import IO, Any, NamedTuple, TextIO, cast

import numpy as np
import scipy

from krylovgpu.errors import InputError
from krylovgpu.io.faults import FormatError

BEST_DEFLATE_RATIO = 1032
# What a file holds: NumPy or SciPy arrays by name. A file's only array may have the name "".
Arrays = dict[str, Any]
# Asks SciPy's readers for sparse arrays, where they can be asked.
AS_SPARSE_ARRAY = {"spmatrix": False} if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else {}

_GZIP_MAGIC = b"\x1f\x8b"


class Source(NamedTuple):
    """A file's uncompressed bytes, an upper bound on their number, and the file's name."""

    stream: IO[bytes]
    capacity: int
    name: str

    def size(self) -> int:
        """Count the bytes, which takes a pass over a gzip stream, and go back to the first."""
        size = self.stream.seek(0, os.SEEK_END)
        self.stream.seek(0)
        return size

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file as text, from its start."""
        self.stream.seek(0)
        # Comments come in any encoding; a replaced byte anywhere else is reported as a fault.
        text = TextIOWrapper(self.stream, encoding="utf-8-sig", errors="replace")
        try:
            yield text
        finally:
            text.detach()


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a plain or gzip file; whatever goes wrong in reading it becomes an `InputError`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, not {type(path).__name__}")
    name = os.fsdecode(path)
    if "\0" in name:
        raise InputError(f"{name!r}: a file name cannot hold a null character")
    if os.path.isdir(name):
        raise InputError(f"{name}: this is a folder, not a file")
    try:
        with ExitStack() as opened:
            file: IO[bytes] = opened.enter_context(open(name, "rb"))
            if not file.seekable():
                pipe, file = file, opened.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
                file.seek(0)
            compressed = file.read(2) == _GZIP_MAGIC
            capacity = file.seek(0, os.SEEK_END) * (BEST_DEFLATE_RATIO if compressed else 1)
            file.seek(0)
            if compressed:
                file = cast(IO[bytes], opened.enter_context(gzip.open(file)))
            yield Source(file, capacity, os.path.basename(name))
    except FormatError as error:
        raise InputError(error.within(name)) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip stream is truncated or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{name}: there is not enough free memory to read it") from None
