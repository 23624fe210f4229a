"""The files that `krylovgpu solve` writes."""

import io
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from krylovgpu.errors import InputError
from krylovgpu.whole_files import write_whole

SOLUTION_WRITERS: dict[str, Callable[[IO[bytes], NDArray[Any]], object]] = {
    "npy": np.save,
    "mtx": lambda file, x: scipy.io.mmwrite(file, x.reshape(len(x), -1), symmetry="general"),
    "mat": lambda file, x: scipy.io.savemat(file, {"x": x}, oned_as="column"),
    "txt": np.savetxt,
}


def check_target(flag: str, path: Path | None, endings: Collection[str], overwrite: bool) -> None:
    """Fail before the solve, not after it."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"{flag} {path}: this is a folder; name a file")
    if _ending(path) not in endings:
        listed = ", ".join(f".{ending}" for ending in endings)
        raise InputError(f"{flag} {path}: the name must end in one of {listed}")
    if not path.parent.is_dir():
        raise InputError(f"{flag} {path}: there is no folder {path.parent}")
    if path.exists() and not overwrite:
        raise InputError(f"{flag} {path}: the file exists; pass --overwrite to replace it")
    # The new file is made beside the old one, so their folder counts too.
    for target in (path, Path(os.path.realpath(path)).parent):
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{flag} {path}: there is no permission to write to {target}")


def write_solution(path: Path, x: NDArray[Any]) -> None:
    content = io.BytesIO()  # given a file, NumPy does not report every failed write
    SOLUTION_WRITERS[_ending(path)](content, x)
    write_whole(path, content.getvalue())


def _ending(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
