"""Compiling kernels with Numba, and running them on several threads safely."""

import os
import platform
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import pairwise
from types import FunctionType
from typing import Any, TypeAlias, cast

import numba
import numpy as np

from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.cpu import workers
from krylovgpu.backends.cpu.compiler import Kernel

Rows: TypeAlias = tuple[int, int]  # the first and the end

# Sums are formed per chunk and added in order, so they do not depend on the number of threads.
CHUNK_ROWS = 2048
_THREADED_FROM_CHUNKS = 8
_ENTRIES_A_THREAD = 40_000  # fewer do not pay for waking it
_ENTRIES_A_CALL = 16_000_000  # in the set-up; Python sees Ctrl-C only between calls
_ENTRIES_A_PIECE = 8192
_SPINS = 5000  # with fewer, threads can fall asleep between kernels, and waking them is slow

# Numba's fallback threading layer aborts the process when two threads launch kernels at once.
_launch_lock = threading.Lock()
_threads = numba.config.NUMBA_NUM_THREADS
_pool_started = False


def _give_up_inherited_threads() -> None:
    """GNU OpenMP kills a forked child that uses the thread pool of its parent."""
    global _threads
    try:
        numba.threading_layer()
    except ValueError:  # the parent has started no pool
        return
    _threads = 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_threads)


def serial(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that runs on one thread, or that other kernels call."""
    return Kernel(function, fastmath=False)


def reordering(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `serial`, with sums in whichever order vectorises."""
    return Kernel(function, fastmath={"reassoc"})


def fusing(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `serial`, with fused multiply-adds, which shorten chains of dependent rows."""
    return Kernel(function, fastmath={"contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers, without counting references to the arrays it gets."""
    return Kernel(function, forceinline=True, _nrt=False, fastmath=False)


def limit(count: int) -> None:
    global _threads
    if "NUMBA_NUM_THREADS" not in os.environ:
        _threads = min(_threads, count)


def thread_count() -> int:
    return _threads


def expect(methods: tuple[str, ...], rows: int, dtype: DType) -> None:
    is_threaded = rows > (_THREADED_FROM_CHUNKS - 1) * CHUNK_ROWS
    workers.expect(methods, dtype, is_threaded, _threads)


def _start_pool() -> None:
    """Idle OpenMP threads spin for milliseconds, and two processes on the same cores then slow each
    other a hundredfold. The gaps between our kernels need only microseconds."""
    global _pool_started
    is_ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if is_ours:
        os.environ["GOMP_SPINCOUNT"] = str(_SPINS)
    try:
        numba.get_num_threads()  # loads the library, which reads its settings once
    finally:
        if is_ours:
            del os.environ["GOMP_SPINCOUNT"]
    _pool_started = True


def thread_shares() -> Array:
    """The first argument for a threaded kernel that shares out its own work."""
    return np.empty(max(_THREADED_FROM_CHUNKS, thread_count()))


def even_bounds(n: int, entries: int, unit: int = 1) -> tuple[Array, Array]:
    """The first argument for a threaded kernel, and the bounds of its pieces, in whole units."""
    rows = min(CHUNK_ROWS, n * _ENTRIES_A_PIECE // entries + 1) if entries else CHUNK_ROWS
    bounds = np.append(np.arange(0, n, max(unit, rows // unit * unit)), n).astype(np.uint64)
    return np.empty(len(bounds) - 1), bounds


def shares_of(n: int, entries: int) -> list[Rows]:
    count = min(_threads, 1 + entries // _ENTRIES_A_THREAD)
    count *= 1 + entries // (count * _ENTRIES_A_CALL)
    return list(pairwise(n * k // count for k in range(count + 1)))


def in_parallel(kernel: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """A thread for each call of a serial kernel, which spares it a second build."""
    if len(calls) > _threads:
        rounds = (calls[first : first + _threads] for first in range(0, len(calls), _threads))
        return [answer for each in rounds for answer in in_parallel(kernel, each)]
    if len(calls) == 1:
        return [kernel(*calls[0])]
    others = [_helpers(os.getpid()).submit(kernel, *arguments) for arguments in calls[1:]]
    try:
        return [kernel(*calls[0]), *(other.result() for other in others)]
    finally:
        wait(others)  # also after Ctrl-C, as they write to the caller's arrays


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "krylovgpu")


def by_rows(n: int, entries: int, kernel: Callable[..., None], *arguments: Any) -> None:
    if n:
        in_parallel(kernel, [(rows, *arguments) for rows in shares_of(n, entries)])


class Threaded:
    """A kernel whose first argument has a row of partial sums for each chunk of rows.

    Small systems run a serial build, which compiles and starts several times faster.
    """

    def __init__(self, function: Callable[..., None], reorder_sums: bool) -> None:
        # Numba tells builds apart by name, not by options.
        twin = FunctionType(function.__code__, cast(FunctionType, function).__globals__)
        twin.__qualname__ = f"{function.__qualname__}_threaded"
        fastmath, self.py_func = {"reassoc"} if reorder_sums else False, function
        self._on_one_thread: Any = Kernel(function, fastmath=fastmath)
        self._on_all_threads: Any = Kernel(twin, parallel=True, fastmath=fastmath)

    def bind(self, partials: Array) -> Callable[..., None]:
        return partial(
            self._on_one_thread if len(partials) < _THREADED_FROM_CHUNKS else self, partials
        )

    def __call__(self, partials: Array, *arguments: Any) -> None:
        if len(partials) < _THREADED_FROM_CHUNKS or _threads == 1:
            self._on_one_thread(partials, *arguments)
            return
        with _launch_lock:
            if not _pool_started:
                _start_pool()
            if _threads < numba.config.NUMBA_NUM_THREADS:
                numba.set_num_threads(_threads)
            self._on_all_threads(partials, *arguments)


def threaded(*, reorder_sums: bool) -> Callable[[Callable[..., None]], Threaded]:
    """`reorder_sums` lets the compiler vectorise sums; NaN and infinity keep their meaning."""
    return partial(Threaded, reorder_sums=reorder_sums)


def describe() -> str:
    return f"{platform.machine()}, {thread_count()} threads"
