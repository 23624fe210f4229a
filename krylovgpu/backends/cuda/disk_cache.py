"""CuPy's cache of its own kernels: no fault of the disk is to stop a solve.

CuPy has no public way to do that. If a release drops the hooks used here, its cache is left as
it is. Importing this module does not import CuPy.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from krylovgpu.backends.kernel_store import KernelStore

_HOOKS = ("_kernel_cache_backend", "_compile_module_with_cache")
_settings_lock = threading.RLock()  # CuPy's settings are global


def import_cupy() -> None:
    """Import CuPy even if it cannot make its cache folder, which it does on import."""
    if "cupy" in sys.modules or find_spec("cupy") is None or _make_cupys_folder():
        import_module("cupy")
        return
    with _environment("CUPY_CACHE_DIR", sys.prefix):  # any folder that exists
        compiler = _compiler()
    if compiler:
        compiler._kernel_cache_backend = _store()


def survive_disk_faults() -> None:
    """From now on, a kernel that CuPy fails to compile for want of a disk is compiled in memory.

    CuPy writes each source to a temporary file, and each result to its cache.
    """
    if not (compiler := _compiler()):
        return
    compile_on_disk = compiler._compile_module_with_cache

    @wraps(compile_on_disk)
    def compile_anywhere(*arguments: Any, **keywords: Any) -> Any:
        try:
            return compile_on_disk(*arguments, **keywords)
        except OSError:
            with _environment("CUPY_CACHE_IN_MEMORY", "1"):
                compiler._kernel_cache_backend = _store()  # CuPy's own leaves partial files behind
                return compile_on_disk(*arguments, **keywords)

    compiler._compile_module_with_cache = compile_anywhere


def _store() -> KernelStore:
    return KernelStore(os.environ.get("CUPY_CACHE_DIR"))


def _compiler() -> Any:
    from cupy.cuda import compiler

    return compiler if all(hasattr(compiler, hook) for hook in _HOOKS) else None


def _make_cupys_folder() -> bool:
    try:
        folder = os.environ.get("CUPY_CACHE_DIR")
        os.makedirs(Path.home() / ".cupy/kernel_cache" if folder is None else folder, exist_ok=True)
    except (OSError, RuntimeError):  # the second, if there is no home
        return False
    return True


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    with _settings_lock:
        before, os.environ[name] = os.environ.get(name), value
        try:
            yield
        finally:
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before
