"""What a newcomer waits for in a new process, with empty and with filled kernel caches."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import systems

SYSTEM = "d7-32"
_METHODS = ["kg.solve", "CG + Jacobi()", "GMRES + ILU0()", "CG + AMG()", "peer"]
_PEERS = {"cpu": "SciPy's `cg` with Jacobi", "cuda": "CuPy's `cg` with Jacobi"}
_CACHES = ["KRYLOVGPU_CACHE", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]
_CORES_A_PROCESS = 3  # first processes are long, so they run side by side where cores are spare
_LATER_PROCESSES = 3


def measure(device: str, matrices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    A = matrices[SYSTEM]
    at_once = min(len(_METHODS), max(1, (os.cpu_count() or 1) // _CORES_A_PROCESS))
    with tempfile.TemporaryDirectory() as folder:
        file, b = Path(folder, "system.npz"), systems.right_hand_side(A.shape[0])
        np.savez(file, indptr=A.indptr, indices=A.indices, data=A.data, b=b, rtol=systems.RTOL)
        run = partial(_new_process, file, device)
        with ThreadPoolExecutor(at_once) as pool:
            firsts = list(pool.map(run, _METHODS))
        for method, first in zip(_METHODS, firsts, strict=True):
            later = [run(method) for _ in range(_LATER_PROCESSES)]
            yield {
                "method": _PEERS[device] if method == "peer" else f"`{method}`",
                "first": first,
                "first_processes_at_once": at_once,
                "later": {key: statistics.median(each[key] for each in later) for key in first},
                "residual": max(each["residual"] for each in [first, *later]),
            }


def _new_process(file: Path, device: str, method: str) -> dict[str, float]:
    """Each method has caches of its own, beside `file`."""
    caches = dict.fromkeys(_CACHES, str(file.with_name(f"cache-{_METHODS.index(method)}")))
    command = [sys.executable, "-m", "benchmarks.first_call", file, method, device]
    began = time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | caches)
    return {"process_seconds": time.perf_counter() - began, **json.loads(printed)}


def cells(row: dict[str, Any]) -> dict[str, str]:
    def parts(run: dict[str, float], digits: int) -> str:
        keys = ("import_seconds", "first_call_seconds", "process_seconds")
        return "{} + {} ({})".format(*(f"{run[key]:.{digits}f}" for key in keys))

    return {
        "Method": row["method"],
        "First process ever: import + first call (whole), s": parts(row["first"], 1),
        "Later processes, s": parts(row["later"], 2),
        "Second call, ms": f"{1e3 * row['later']['second_call_seconds']:.1f}",
    }
