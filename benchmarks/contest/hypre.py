"""hypre as a peer, in a process of its own, so that a crash or a hang costs only one setting."""

import multiprocessing
import sys
from collections import Counter
from functools import partial
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contest import tuning
from benchmarks.contest.cases import Case
from benchmarks.contest.hypre_library import Boomer, HypreError, Library
from benchmarks.contest.tuning import Run, Setting
from krylovgpu import gallery

SETTINGS = [
    {"aggressive": levels, "threshold": threshold, "interpolation": interpolation}
    for levels, threshold, interpolation in product((1, 0), (0.25, 0.5), ("ext+i", "ext+e"))
]
# Elimination on the coarsest level goes through the host, and meets a zero pivot if A is singular.
_SMOOTHED = {"coarsest": "smoothed"}
VARIATIONS = {"cpu": [_SMOOTHED], "cuda": [_SMOOTHED, {"products": "hypre"}]}

_PATIENCE_SECONDS = {"cpu": 600, "cuda": 40}
_MOST_CRASHES = 2  # of one setting, before it is given up: each new process takes seconds


class Hypre:
    """Raises `HypreError` at once if the library does not suit, or cannot solve a small system."""

    def __init__(self, library: Path, device: str) -> None:
        self._library, self._device = library, device
        self._crashes: Counter[str] = Counter()
        self._start()

    def __call__(self, case: Case) -> Run:
        run = tuning.fastest(partial(self._attempt, case), SETTINGS, VARIATIONS[self._device])
        return {"name": self._name, **run}

    def close(self) -> None:
        self._pipe.close()  # which ends the process's loop
        self._process.join(5)
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        arguments = theirs, self._library, self._device
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        version = self._ask(None)
        self._name = f"hypre {version}" + (", one process" if self._device == "cpu" else "")

    def _attempt(self, case: Case, setting: Setting, budget: float, repeats: int) -> Run:
        if self._crashes[str(setting)] >= _MOST_CRASHES:
            return {"setting": setting, "failure": "given up, after crashes on other systems"}
        try:
            if self._pipe.closed:
                self._start()
            return self._ask((case, setting, budget, repeats))
        except HypreError as error:
            self._crashes[str(setting)] += 1
            print(f"hypre on {case.name} with {setting}: {error}", file=sys.stderr)
            return {"setting": setting, "failure": str(error)}

    def _ask(self, request: Any) -> Any:
        patience = _PATIENCE_SECONDS[self._device]
        try:
            if request:
                self._pipe.send(request)
            if self._pipe.poll(patience):
                answer = self._pipe.recv()
            else:
                self._process.kill()
                answer = HypreError(f"no answer in {patience} s")
        except (EOFError, OSError):
            self._process.join(5)
            answer = HypreError(f"its process ended with status {self._process.exitcode}")
        if isinstance(answer, HypreError):
            self.close()
            raise answer
        return answer


def _serve(pipe: Connection, path: Path, device: str) -> None:
    try:
        library = Library(path, device)
        A = gallery.poisson((12, 12, 12))
        peer = Boomer(library, A, np.ones(A.shape[0]), functions=1, symmetric=True, rtol=1e-6)
        if "failure" in tuning.trial(peer, SETTINGS[-1], np.inf, 1):
            raise HypreError("it does not solve a small Poisson problem")
    except HypreError as error:
        pipe.send(error)
        return
    pipe.send(library.version)
    held = None
    while True:
        try:
            case, setting, budget, repeats = pipe.recv()
        except EOFError:
            break
        if case != held:
            peer.close()
            peer, held = _assembled(library, case), case
        try:
            pipe.send(tuning.trial(peer, setting, budget, repeats))
        except HypreError as error:
            pipe.send({"setting": setting, "failure": str(error)})
    peer.close()
    library.close()


def _assembled(library: Library, case: Case) -> Boomer:
    problem = case.load()
    # The unknowns of a DG element are one function, unlike the displacements of a node.
    functions = 1 if problem["coordinates"] is None else problem["block_size"]
    A, b = problem["A"], problem["b"]
    return Boomer(library, A, b, functions=functions, symmetric=case.symmetric, rtol=case.rtol)
