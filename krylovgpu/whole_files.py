"""Writing a file so that it replaces the old one only when it is whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from krylovgpu.errors import InputError


def write_whole(path: Path, content: bytes) -> None:
    """Write `path`, or raise `InputError` and leave what was there."""
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        kept = "; the earlier file is unchanged" if os.path.isfile(path) else ""
        raise InputError(f"cannot write {path}: {error.strerror}{kept}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well, and else is removed.

    As with `open`, a symbolic link is followed, and a file keeps its owner and permissions.
    """
    if path.exists() and not path.is_file():  # a pipe or a device has no content to lose
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                _copy_access(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def _copy_access(old: Path, new: Path) -> None:
    if not os.access(old, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    # Not every user may give a file away, and not every file system has owners or modes.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)
