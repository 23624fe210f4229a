"""Numba's dispatchers, without the work that our kernels do not need.

A first solve spends its time here. Numba gives every function an entry for Python and one for C,
and optimises each three times over.
"""

import copy
import gc
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, types
from numba.core.registry import CPUDispatcher

from krylovgpu.backends import waiting
from krylovgpu.backends.cpu.disk_cache import DiskCache

KERNELS: dict[str, "Kernel"] = {}  # by `full_name`
_NEWEST_TRIED = (0, 68)
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module come next, and do the same."""
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_Library):
    """It is only ever linked into its callers, which are then optimised and made machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        engine = copy.copy(self._codegen)
        engine.set_env = lambda *_: None  # there is no address to write it to
        return engine


class _Pipeline(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        if numba.version_info.short > _NEWEST_TRIED:  # the libraries override private methods
            return super().define_pipelines()
        state = self.state
        kind = _InnerLibrary if state.flags.no_cpython_wrapper else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        collects = gc.isenabled()
        gc.disable()  # it would search Numba's growing heap again and again, for little
        try:
            with waiting.compiling():
                return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that is kept on disk. Other kernels call a build with no entry."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options |= _OPTIONS
        super().__init__(function, {}, options, _Pipeline)
        self._cache = DiskCache(self)
        self._inner = CPUDispatcher(function, {}, options | {"no_cpython_wrapper": True}, _Pipeline)
        self.full_name = f"{function.__module__}.{function.__qualname__}"
        KERNELS[self.full_name] = self

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._inner)
