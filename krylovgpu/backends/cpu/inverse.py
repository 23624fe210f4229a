"""The inverse of a small full matrix, on one thread.

OpenBLAS's other threads would gain a few milliseconds, and then spin for dozens on our cores.
"""

import threading
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.dense import by_pivoting
from krylovgpu.backends.protocol import DenseInverse

_MOST_ROWS = 1000
_controller = cache(ThreadpoolController)
_limit_lock = threading.Lock()  # the limit is global


def invert(dense: Array, hermitian: bool) -> DenseInverse | None:
    if len(dense) > _MOST_ROWS:
        return by_pivoting(np, dense, hermitian)
    with _limit_lock, _controller().limit(limits=1, user_api="blas"):
        return by_pivoting(np, dense, hermitian)
