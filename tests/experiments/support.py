"""What the tests of experiments share."""

import os
import signal
from dataclasses import dataclass

import scipy.io

import krylovgpu as kg
from krylovgpu import experiments
from krylovgpu.experiments import report, runner
from krylovgpu.experiments.measure import Bench
from krylovgpu.experiments.stopwatch import Stopwatch
from krylovgpu.experiments.worker import RunError
from tests.support import ROOT

STORED = ROOT / "tests" / "experiments" / "stored"
POISSON = {"gallery": "poisson", "shape": [6, 6]}


def write_matrix(path, matrix):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        scipy.io.mmwrite(file, matrix)
    return path


def holds(opened, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


class _WorkerInThisProcess:
    is_running = True

    def __init__(self):
        # Nothing can end a run here, so one that passes its limit is judged afterwards.
        self._bench = Bench(Stopwatch(lambda seconds: None, lambda reached: None))

    def ask(self, method, case):
        try:
            return getattr(self._bench, method)(case)
        except kg.KrylovError as error:
            raise RunError(str(error)) from None

    def stop(self):
        self._bench = None


def quick_runner(monkeypatch, folder):
    """`experiments.run` without the seconds that a child process and the figures take."""
    monkeypatch.setattr(runner, "Worker", _WorkerInThisProcess)
    monkeypatch.setattr(report, "figures_of", lambda results: [])
    monkeypatch.chdir(folder)
    return lambda config, **flags: experiments.run(config, "out", progress=False, **flags)


@dataclass(frozen=True, repr=False)
class Doomed(kg.Jacobi):
    """Ends as a set-up does that finds no memory. A child process imports it from here."""

    killed: bool = False

    def _set_up(self, backend, csr):
        print("noise on standard output", flush=True)
        if self.killed:
            os.kill(os.getpid(), signal.SIGKILL)
        raise MemoryError("Unable to allocate 1 PiB")
