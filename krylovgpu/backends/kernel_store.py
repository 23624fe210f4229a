"""Compiled kernels on disk. The store only saves time, so no fault of the disk is an error."""

import hashlib
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from krylovgpu.user_cache import cache_folder
from krylovgpu.whole_files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelStore:
    """A file for each kernel, in the user's cache folder or under a compiler's own `cache_dir`.

    A kernel's name holds a hash of all that it was compiled from, and there is no index, so
    processes and installs share the folder without locks. The methods are those of a cache back
    end of CuPy's.
    """

    def __init__(self, cache_dir: str | None) -> None:
        root = Path(cache_dir, "krylovgpu") if cache_dir else cache_folder()
        version = import_module("krylovgpu").__version__  # the top floor, loaded by now
        self.folder = root and root / "kernels" / version

    def load(self, name: str) -> bytes | None:
        if self.folder is None:
            return None
        try:
            content = (self.folder / name).read_bytes()
        except OSError:
            return None
        checksum, kernel = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return kernel if checksum == hashlib.sha256(kernel).digest() else None

    def is_writable(self) -> bool:
        if self.folder is None:
            return False
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
        return os.access(self.folder, os.W_OK)

    def save(self, name: str, kernel: bytes, source: str = "") -> None:
        if self.folder is None:
            return
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / name) as file:
                file.write(hashlib.sha256(kernel).digest() + kernel)
