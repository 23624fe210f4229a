"""Matrices of the SuiteSparse Matrix Collection, downloaded once and then kept."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from krylovgpu.errors import InputError
from krylovgpu.io import archive
from krylovgpu.io.source import open_source
from krylovgpu.user_cache import cache_folder
from krylovgpu.whole_files import replacing

_COLLECTION = "https://sparse.tamu.edu/MM"
_SILENT_SECONDS = 60
_NAME_PART = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}"


def check_name(name: str) -> None:
    """Raise `InputError` unless `name` has the form ``Group/name``. No network is used."""
    if not (isinstance(name, str) and re.fullmatch(f"{_NAME_PART}/{_NAME_PART}", name)):
        raise InputError(
            f"{name!r} is not the name of a SuiteSparse matrix; write its group and its name, "
            "as in 'HB/bcsstk17'"
        )


def fetch(name: str) -> Path:
    """Return the archive of a matrix from the cache, downloading it if it is not there.

    Parameters
    ----------
    name : str
        The group and the name as the collection spells them, such as ``"HB/bcsstk17"``.

    Returns
    -------
    pathlib.Path
        A ``.tar.gz`` for `read_matrix` or `read_system`, under the folder ``KRYLOVGPU_CACHE`` or
        else the user's cache folder. ``KRYLOVGPU_SUITESPARSE_URL`` names a mirror.

    Raises
    ------
    InputError
        If the name is malformed or unknown, the cache cannot be written, or the download fails,
        is cut off or is not an archive. Nothing of it is then left in the cache.
    """
    check_name(name)
    if (cache := cache_folder()) is None:
        raise InputError(f"{name}: there is no home folder for the cache; set KRYLOVGPU_CACHE")
    path = cache / "suitesparse" / f"{name}.tar.gz"
    try:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                _download(name, file)
    except OSError as error:
        raise InputError(
            f"{name}: the cache {cache} cannot be written ({error.strerror}); "
            "set KRYLOVGPU_CACHE to another folder"
        ) from None
    return path


def _download(name: str, file: BinaryIO) -> None:
    import pooch

    mirror = os.environ.get("KRYLOVGPU_SUITESPARSE_URL") or _COLLECTION
    url = f"{mirror.rstrip('/')}/{name}.tar.gz"
    failed = f"{name}: the download from {url} failed"
    try:
        # Unlike pooch.retrieve, this prints no advice about hashes, which the collection lacks.
        pooch.HTTPDownloader(timeout=_SILENT_SECONDS, chunk_size=1 << 20)(url, file, None)
    except (OSError, ValueError) as error:
        if getattr(getattr(error, "response", None), "status_code", None) == 404:
            raise InputError(
                f"{failed}: there is no such matrix (404); check its spelling and letter case"
            ) from None
        raise InputError(f"{failed}: {error}") from None
    file.flush()
    path = Path(file.name)
    try:
        with open_source(path) as source:
            archive.check(source)
    except InputError as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise InputError(f"{failed}: what came is not a whole matrix archive; {cause}") from None
