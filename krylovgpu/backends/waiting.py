"""Telling a user at a terminal why the first solve takes so long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 2
_PAUSE_SECONDS = 2  # after so long without compiling, the next wait is a new one
NOTICE = "krylovgpu: compiling kernels for this machine. They are kept, so this happens once."


class _Wait:
    """Compilations that follow one another closely."""

    def __init__(self) -> None:
        self.began = self.last_seen = time.monotonic()
        self.is_told = False

    def tell(self) -> None:
        if not self.is_told:
            self.is_told = True
            print(NOTICE, file=sys.stderr, flush=True)


_wait: _Wait | None = None


@contextmanager
def compiling() -> Iterator[None]:
    global _wait
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    if _wait is None or time.monotonic() > _wait.last_seen + _PAUSE_SECONDS:
        _wait = _Wait()
    wait = _wait
    timer = threading.Timer(wait.began + _PATIENCE_SECONDS - time.monotonic(), wait.tell)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        wait.last_seen = time.monotonic()
