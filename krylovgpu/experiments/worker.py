"""Runs are made in a process of their own.

When memory runs out, Linux kills the largest process, and a failed GPU stays failed for the
process that used it. Either costs one run this way. It also lets Ctrl-C and a time limit act inside
a long kernel, and keeps the progress bar's thread out of the timings. `multiprocessing` would run a
user's script a second time.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, Literal

from krylovgpu.errors import InputError, KrylovError, ZeroPivotError
from krylovgpu.experiments.config.cases import Case
from krylovgpu.experiments.measure import Bench
from krylovgpu.experiments.stopwatch import Overrun, Stopwatch

_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN);"  # Ctrl-C is for the parent
    f"from {__name__} import serve; serve()"
)
_GRACE_SECONDS = 1.0  # for the child to report an overrun itself, with what it has reached


class RunError(Exception):
    """Why a run gave no result."""


class OverrunError(Exception):
    """A run was ended at its time limit. `reached` is `None` if the child could not tell."""

    def __init__(self, reached: Overrun | None) -> None:
        self.reached = reached


class Worker:
    """A `Bench` in a child process, which starts when it is needed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def ask(self, method: Literal["load", "measure"], case: Case) -> dict[str, Any]:
        process = self._process = self._process or _start()
        assert process.stdin is not None
        try:
            _send(process.stdin, (method, case))
            answer, is_sound = _receive(process)
        except (OSError, EOFError, pickle.UnpicklingError):
            answer, is_sound = _cause_of_death(process.wait()), False
        if not is_sound:
            self.stop()
        if answer is None or isinstance(answer, Overrun):
            raise OverrunError(answer)
        if isinstance(answer, str):
            raise RunError(answer)
        return answer

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:  # closes the pipes, and waits
                process.kill()


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )


def _receive(process: "subprocess.Popen[bytes]") -> tuple[Any, bool]:
    """The answer, which is `None` if the child fell silent beyond the time that it had left."""
    assert process.stdout is not None
    is_overdue = threading.Event()

    def end() -> None:
        is_overdue.set()
        process.kill()

    message = pickle.load(process.stdout)
    while isinstance(message, float):
        alarm = threading.Timer(min(message + _GRACE_SECONDS, threading.TIMEOUT_MAX), end)
        alarm.daemon = True
        alarm.start()
        try:
            message = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            if not is_overdue.is_set():
                raise
        finally:
            alarm.cancel()
        if is_overdue.is_set():
            return None, False
    return message


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _cause_of_death(code: int) -> str:
    if code < 0 and -code == signal.SIGKILL:
        return "the process was killed, most likely because memory ran out"
    return f"the process crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})"


def serve() -> None:
    """The child's side: answer with a run's fields, or with the reason why there are none.

    Under a time limit, the seconds that are left go ahead of the answer, whenever the end moves.
    """
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[tuple[str, Case]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()

    def tell(message: object) -> None:
        with suppress(BrokenPipeError):
            _send(answers, message)

    bench = Bench(Stopwatch(tell, lambda reached: tell((reached, False))))
    while True:
        method, case = requests.get()
        try:
            answer = getattr(bench, method)(case), True
        except (InputError, ZeroPivotError) as error:
            answer = str(error), True
        except KrylovError as error:
            answer = str(error), False
        except MemoryError as error:
            answer = f"there is not enough memory. {error}".strip(), False
        except Exception as error:
            answer = f"{type(error).__name__}: {error}", False
        tell(answer)


def _listen(requests: "queue.SimpleQueue[tuple[str, Case]]") -> None:
    """Ends the process once the parent is gone, even in the middle of a run."""
    try:
        with open(0, "rb", closefd=False) as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(1)
