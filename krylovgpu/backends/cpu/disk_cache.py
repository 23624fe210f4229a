"""Keeping Numba's builds of our kernels between processes.

Numba's own cache writes into the package, fails on a full disk or a damaged file, and misses a
change to a helper in another file. Its settings are global, so they are left to the user.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from enum import EnumType
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import is_jitted

from krylovgpu.backends import waiting
from krylovgpu.backends.cpu import workers
from krylovgpu.backends.kernel_store import KernelStore

_TOOLCHAIN = (sys.version, numba.__version__, np.__version__)


def kernel_store() -> KernelStore:
    return KernelStore(numba.config.CACHE_DIR)


class DiskCache(NullCache):  # type: ignore[misc]
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        store, name = kernel_store(), self._name(signature, context)
        saved = store.load(name)
        if saved is None and store.is_writable():
            with waiting.compiling():
                if workers.claim(workers.Build.of(self._kernel, signature)):
                    saved = store.load(name)
        context.refresh()
        return None if saved is None else CompileResult._rebuild(context, *pickle.loads(saved))

    def save_overload(self, signature: Any, build: Any) -> None:
        if not build.library.has_dynamic_globals:  # addresses, which die with the process
            name = self._name(signature, build.target_context)
            kernel_store().save(name, serialize.dumps(build._reduce()))

    def _name(self, signature: Any, context: Any) -> str:
        target = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
        key = repr([_TOOLCHAIN, target, str(signature), *_ingredients(self._kernel, set())])
        return f"{self._kernel.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.numba"


def _ingredients(kernel: Any, seen: set[Any]) -> Iterator[object]:
    """All that Numba compiles into a kernel: its code, and the helpers and constants it names."""
    if kernel in seen:
        return
    seen.add(kernel)
    function = kernel.py_func
    yield function.__module__, function.__qualname__, function.__defaults__, kernel.targetoptions
    names: list[str] = []
    for code in _with_nested(function.__code__):
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        yield code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants
        names += code.co_names
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    for value in [*enclosed, *_named_in(function.__globals__, names)]:
        if is_jitted(value):
            yield value.py_func.__module__, value.py_func.__qualname__
            yield from _ingredients(value, seen)
        elif isinstance(value, EnumType):
            yield value.__members__
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif str(getattr(value, "__module__", "")).startswith("krylovgpu"):
            # An intrinsic, an overload or a named tuple, which its file defines.
            source = inspect.getsource(sys.modules[value.__module__])
            yield source, getattr(value, "__name__", value)
        else:
            yield getattr(value, "__name__", value)  # a library's name, or a constant


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _named_in(scope: dict[str, Any], names: list[str]) -> list[Any]:
    """The values of those `names` that are in `scope`, or in a module of ours that it names."""
    values = [scope[name] for name in names if name in scope]
    for module in filter(inspect.ismodule, values.copy()):
        if module.__name__.startswith("krylovgpu"):
            values += [vars(module)[name] for name in names if name in vars(module)]
    return values
