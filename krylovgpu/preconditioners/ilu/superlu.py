"""What `LU` and `ILUT` share of SuperLU, which SciPy wraps."""

import atexit
import ctypes
import platform
import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.ilu.factors import TrianglePair
from krylovgpu.triangular.triangle import Triangle

_REVEALING_SHIFT = 1e-9
_WAIT_SECONDS = 0.1  # on Windows, an endless wait does not see Ctrl-C


def complete(B: Any, **settings: Any) -> Any:
    from scipy.sparse.linalg import splu

    return _unless_singular(splu, B, settings)


def incomplete(B: Any, **settings: Any) -> Any:
    from scipy.sparse.linalg import spilu

    return _unless_singular(spilu, B, settings)


def _unless_singular(factorize: Callable[..., Any], B: Any, settings: dict[str, Any]) -> Any:
    """`None` at a zero pivot."""
    try:
        return _InOwnThread(partial(factorize, B, **settings))
    except RuntimeError as error:
        if "singular" in str(error):
            return None
        raise MemoryError(str(error)) from None  # its only other complaint


class _InOwnThread:
    """SuperLU's factors. It never looks for Ctrl-C, so the caller only waits for it.

    SciPy frees factors only in the thread that made them, which therefore stays until they go.
    """

    def __init__(self, factorize: Callable[[], Any]) -> None:
        self._made: list[Any] = []
        released, done = SimpleQueue[None](), threading.Event()
        # A queue, because the collector may release them at any point of any thread.
        weakref.finalize(self, released.put, None).atexit = False
        arguments = [factorize], self._made, done, released
        threading.Thread(target=_make_and_keep, args=arguments, daemon=True).start()
        try:
            while not done.wait(_WAIT_SECONDS):
                pass
        finally:
            if not done.is_set():
                atexit.register(_spare_libraries, done)
        if isinstance(self._made[0], Exception):
            raise self._made.pop()
        # SciPy's are views, which would keep the factors beyond their thread.
        self.perm_r, self.perm_c = self._made[0].perm_r.copy(), self._made[0].perm_c.copy()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._made[0], name)


def _spare_libraries(done: threading.Event) -> None:
    """An abandoned SuperLU would crash as BLAS is unloaded, so the process ends before that."""
    if not done.is_set() and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)  # which hands it the exit status


def _make_and_keep(
    work: list[Callable[[], Any]],
    made: list[Any],
    done: threading.Event,
    released: SimpleQueue[None],
) -> None:
    # An exit or a fork clears the state of other threads. SciPy's record of its memory is there,
    # and raises an error if it is freed with entries in it; this reference prevents that.
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
    _thread_state = ctypes.cast(address, ctypes.py_object).value
    try:
        made.append(work.pop()())  # so that the matrix is not kept
    except Exception as error:
        made.append(error)
    done.set()
    released.get()
    made.clear()


def row_of_zero_pivot(B: Any, factorize: Callable[[Any], Any]) -> int:
    """SuperLU does not say where; a tiny shift leaves a tiny pivot there."""
    from scipy.sparse import eye_array

    lu = factorize((B + _REVEALING_SHIFT * eye_array(B.shape[0])).tocsc())
    return int(abs(B.diagonal() if lu is None else lu.U.diagonal()[lu.perm_r]).argmin())


def has_long_lines(B: Any) -> bool:
    """Minimum degree gives less fill, but takes quadratic time on those; COLAMD sets them aside."""
    lengths = np.diff(B.indptr) + np.bincount(B.indices, minlength=B.shape[0])
    return bool(lengths.max() > max(5000, 10 * np.sqrt(B.shape[0])))


def triangles(backend: Backend, lu: Any, dtype: DType) -> TrianglePair:
    """SuperLU keeps columns, in no order. They are turned into rows on the device."""
    xp, parts = backend.xp, []
    for factor in (lu.L, lu.U):
        indptr, rows = (
            backend.adopt(a, np.dtype(np.int32)) for a in (factor.indptr, factor.indices)
        )
        parts.append(
            (rows, backend.entry_rows(indptr, len(rows)), backend.adopt(factor.data, dtype))
        )
    is_below = parts[0][0] > parts[0][1]
    both = (xp.concatenate([lower[is_below], upper]) for lower, upper in zip(*parts, strict=True))
    return pair_of(backend, backend.from_triplets(lu.shape[0], *both))


def pair_of(backend: Backend, factors: Csr) -> TrianglePair:
    """From ``L − I + U``."""
    lower = Triangle.of(backend, factors, lower=True, unit=True)
    return TrianglePair(backend, lower, Triangle.of(backend, factors, lower=False), factors.values)
