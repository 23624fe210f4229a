"""Processes that compile the usual kernels into the store. Numba compiles on one thread only.

`usual_kernels.txt` has a line for each build in double precision: the size of system and the
methods that need it, the kernel, and its signature. `.ci/list_kernels.py` writes it.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np
from numba.core import types

from krylovgpu.backends.ahead import Compilers
from krylovgpu.backends.arrays import DType

ANY_METHOD = "any"
LIST = files(__package__) / "usual_kernels.txt"
_MOST_WORKERS = 7  # each takes a second to start, and 300 MB
# The package's own `__init__` would import the floors above, which takes a third of a second.
_PROGRAM = f"""
import importlib.util, sys
spec = importlib.util.find_spec("krylovgpu")
package = sys.modules["krylovgpu"] = importlib.util.module_from_spec(spec)
package.__version__ = sys.argv[1]
importlib.import_module("{__name__}").serve()
"""

_wanted: set[str] = set()
_most_workers = 0
_processes: dict[subprocess.Popen[str], int] = {}  # each with the process that started it


class Build(NamedTuple):
    kernel: str
    signature: str

    @classmethod
    def of(cls, kernel: Any, arguments: Any) -> "Build":
        return cls(kernel.full_name.removeprefix(f"{__package__}."), _spelt(arguments))


def usual_builds() -> list[tuple[list[str], Build]]:
    lines = (line.split(" ", 2) for line in LIST.read_text("utf-8").splitlines())
    return [(users.split(","), Build(*build)) for users, *build in lines]


def users_of(size: str, methods: Sequence[str]) -> list[str]:
    """Such as `large:any`, `large:CG`, `large:AMG` and `large:CG+AMG`."""
    return [f"{size}:{each}" for each in (ANY_METHOD, *methods, "+".join(methods)) if each]


def expect(methods: tuple[str, ...], dtype: DType, is_threaded: bool, threads: int) -> None:
    global _most_workers
    if dtype == np.float64:
        size, _most_workers = "large" if is_threaded else "small", min(threads - 1, _MOST_WORKERS)
        _wanted.update(users_of(size, methods))


def claim(build: Build) -> bool:
    """For a build that is not in the store. Says whether a worker has put it there since."""
    is_made = _compilers.claim(build)
    # In a frozen or embedding program, `sys.executable` is that program.
    if _wanted and _most_workers and Path(sys.executable or "").name.lower().startswith("python"):
        wanted = set(_wanted)
        _wanted.clear()
        builds = [build for users, build in usual_builds() if wanted.intersection(users)]
        _compilers.start(builds, _most_workers)
    return bool(is_made)


def _spelt(kind: Any) -> str:
    """As Numba reads signatures."""
    if isinstance(kind, tuple):
        return f"({''.join(_spelt(each) + ',' for each in kind)})"
    if isinstance(kind, types.Tuple | types.UniTuple):
        return f"Tuple({_spelt(tuple(kind))})"
    if isinstance(kind, types.Array) and kind.layout == "C" and kind.mutable and kind.ndim:
        return f"{kind.dtype}[{':,' * (kind.ndim - 1)}::1]"
    return repr(kind)


@contextmanager
def _worker() -> Iterator[Callable[[Build], bool]]:
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, import_module("krylovgpu").__version__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        text=True,
    ) as process:
        requests, answers = process.stdin, cast(IO[str], process.stdout)

        def compile_one(build: Build) -> bool:
            print(*build, file=requests, flush=True)
            if not answers.readline():
                raise ChildProcessError
            return True

        _processes[process] = os.getpid()
        try:
            if not answers.readline():  # nobody should wait for a worker that is still starting
                raise ChildProcessError
            yield compile_one
        finally:
            process.kill()
            del _processes[process]


def serve() -> None:
    """A worker's life: it builds what each line of its input names, and answers with a line."""
    from numba.core.registry import cpu_target

    from krylovgpu.backends.cpu.compiler import KERNELS

    cpu_target.target_context.refresh()
    print(flush=True)
    for line in sys.stdin:
        name, signature = f"{__package__}.{line.strip()}".split(" ", 1)
        import_module(name.rpartition(".")[0])
        KERNELS[name].compile(eval(signature, vars(types)))
        print(flush=True)


def _stop() -> None:
    for process, parent in _processes.copy().items():
        if parent == os.getpid():
            with suppress(OSError):
                process.kill()


_compilers: Compilers[Build, bool] = Compilers(_worker)
atexit.register(_stop)  # which so runs before the wait for the builds
