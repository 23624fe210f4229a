"""Compiling the kernels that a solve will soon need, while it compiles the one that it needs now.

The floors above say what they are about to run. That costs nothing until a kernel is found
missing from the cache, which suggests that the others are missing too.
"""

import atexit
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

Build = TypeVar("Build", bound=Hashable)
Product = TypeVar("Product")

_IDLE_SECONDS = 5  # a compiler stays so long for more work, since it may be slow to start


class Compilers(Generic[Build, Product]):
    """Threads that take builds from the end of a list, of which the caller needs the start first.

    Each thread enters `open_compiler()` for the function that it builds with.
    """

    def __init__(
        self, open_compiler: Callable[[], AbstractContextManager[Callable[[Build], Product]]]
    ) -> None:
        self._open_compiler = open_compiler
        self._reset()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed, self._threads = threading.Condition(), 0
        self._futures: dict[Build, Future[Product]] = {}
        self._waiting: list[Build] = []

    def is_new(self, build: Build) -> bool:
        return build not in self._futures

    def start(self, builds: Iterable[Build], most_threads: int) -> None:
        with self._changed:
            for build in filter(self.is_new, builds):
                self._futures[build] = Future()
                self._waiting.append(build)
            self._changed.notify_all()
            while self._threads < min(most_threads, len(self._waiting)):
                threading.Thread(target=self._work, name="krylovgpu compiler", daemon=True).start()
                self._threads += 1

    def claim(self, build: Build) -> Product | None:
        """What a thread has made or is making of it. Otherwise it is now the caller's to make."""
        with self._changed:
            future = self._futures.setdefault(build, Future())
            if future.cancel():
                return None
        # The caller meets any fault again, and reports it.
        return None if future.exception() else future.result()

    def _work(self) -> None:
        try:
            with suppress(Exception), self._open_compiler() as compile_one:
                while taken := self._take():
                    build, future = taken
                    try:
                        future.set_result(compile_one(build))
                    except Exception as error:
                        future.set_exception(error)
                        raise
        finally:
            with self._changed:
                self._threads -= 1

    def _take(self) -> tuple[Build, Future[Product]] | None:
        with self._changed:
            while self._changed.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                build = self._waiting.pop()
                if self._futures[build].set_running_or_notify_cancel():
                    return build, self._futures[build]
        return None

    def _finish(self) -> None:
        """A compiler that still runs while the process exits can crash it."""
        with self._changed:
            self._waiting.clear()
            running = [future for future in self._futures.values() if future.running()]
        wait(running)
