"""Archives of the SuiteSparse collection: NAME.mtx or NAME.rb, NAME_b.mtx, and other NAME_*."""

import re
import tarfile
from collections.abc import Callable
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Any

from krylovgpu.io.faults import FormatError, blaming_the_file
from krylovgpu.io.selection import select_matrix, select_vectors
from krylovgpu.io.source import Arrays, Source

_MATRIX_SUFFIX = re.compile(r"\.(mtx|mm|rb|hb|[rcip][suhzr]a)", re.IGNORECASE)
# Readers go back to a file's start. Beyond this buffer, that would unpack the archive again.
_REWIND_BYTES = 1 << 20


def recognises(head: bytes) -> bool:
    """Say whether a file that begins with `head` is a tar archive."""
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]


def read(source: Source, read_member: Callable[[Source], Arrays]) -> Arrays:
    """Read the matrix and its right-hand side. Nothing is written to disk."""
    with blaming_the_file("archive"), tarfile.open(fileobj=source.stream, mode="r:") as archive:
        matrix, right_hand_side = _find_members(archive, source)

        def load(member: tarfile.TarInfo, select: Callable[[Arrays], Any]) -> Any:
            file: Any = archive.extractfile(member)
            with BufferedReader(file, _REWIND_BYTES) as stream:
                try:
                    return select(read_member(Source(stream, member.size, member.name)))
                except FormatError as error:
                    raise FormatError(error.within(member.name)) from None

        arrays = load(matrix, lambda arrays: {**arrays, "A": select_matrix(arrays)})
        arrays.pop("", None)
        if right_hand_side:
            arrays["b"] = load(right_hand_side, _select_right_hand_side)
        return arrays


def check(source: Source) -> None:
    """Refuse anything but a whole archive with a matrix file in it."""
    with blaming_the_file("archive"), tarfile.open(fileobj=source.stream, mode="r:") as archive:
        _find_members(archive, source)


def _select_right_hand_side(arrays: Arrays) -> Any:
    # The member's name says what it is, even if it is sparse and square.
    return next(iter(arrays.values())) if len(arrays) == 1 else select_vectors(arrays)


def _find_members(
    archive: tarfile.TarFile, source: Source
) -> tuple[tarfile.TarInfo, tarfile.TarInfo | None]:
    files = [(PurePosixPath(m.name), m) for m in archive if m.isfile() and not m.issparse()]
    # tarfile takes a cut or a damaged header for the end, and stops short of gzip's checksum.
    source.stream.seek(archive.offset)
    if source.stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise FormatError("the archive is truncated or damaged: it has no end mark")
    source.size()
    # macOS adds a hidden twin of each file.
    files = [(p, m) for p, m in files if _MATRIX_SUFFIX.fullmatch(p.suffix) and p.name[0] != "."]
    if not files:
        raise FormatError("the archive holds no Matrix Market or Rutherford-Boeing file")
    (path, matrix), *others = sorted(files, key=lambda file: len(file[0].stem))
    if unrelated := [other for other, _ in others if not other.stem.startswith(f"{path.stem}_")]:
        raise FormatError(
            f"the archive is ambiguous, as it holds both {path} and {unrelated[0]}; "
            "unpack it, and name one file"
        )
    wanted = path.parent / f"{path.stem}_b"
    return matrix, next((m for other, m in others if other.with_suffix("") == wanted), None)
