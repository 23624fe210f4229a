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
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import systems

_ROOT = Path(__file__).parents[1]
_CASES = [
    ("d7-10", "kg.solve"),
    ("d7-32", "kg.solve"),
    ("d7-32", "CG + AMG()"),
    ("d7-32", "GMRES + ILU0()"),
    ("d7-32", "peer"),
]
SYSTEMS = ["d7-10", "d7-32"]
_PEERS = {"cpu": "SciPy's `cg` with Jacobi", "cuda": "CuPy's `cg` with Jacobi"}
_CACHES = ["KRYLOVGPU_CACHE", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]
_CORES_A_PROCESS = 3
_LATER_PROCESSES = 3


def measure(
    device: str, earlier: Path | None, matrices: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """`earlier` is a checkout of another commit, to compare with."""
    with tempfile.TemporaryDirectory() as folder:
        for name in SYSTEMS:
            A, file = matrices[name], Path(folder, f"{name}.npz")
            b = systems.right_hand_side(A.shape[0])
            np.savez(file, indptr=A.indptr, indices=A.indices, data=A.data, b=b, rtol=systems.RTOL)
        run = partial(_new_process, Path(folder), device)
        # These compile on one thread, so they run side by side where cores are spare.
        with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // _CORES_A_PROCESS)) as pool:
            peer = pool.submit(run, _ROOT, _CASES[-1])
            before = list(pool.map(partial(run, earlier), _CASES[:-1])) if earlier else []
        for case, old in zip_longest(_CASES, before):
            system, method = case
            first = peer.result() if method == "peer" else run(_ROOT, case)
            later = [run(_ROOT, case) for _ in range(_LATER_PROCESSES)]
            yield {
                "system": system,
                "method": _PEERS[device] if method == "peer" else f"`{method}`",
                "first": first,
                "earlier": old,
                "later": {key: statistics.median(each[key] for each in later) for key in first},
                "residual": max(each["residual"] for each in [first, *later]),
            }


def _new_process(folder: Path, device: str, root: Path, case: tuple[str, str]) -> dict[str, float]:
    """Each case has caches of its own in `folder`, for the krylovgpu that is in `root`."""
    cache = folder / f"cache-{_CASES.index(case)}-{root == _ROOT}"
    path = os.pathsep.join([str(root.absolute()), *sys.path])
    script, system = _ROOT / "benchmarks/first_call.py", folder / f"{case[0]}.npz"
    began = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-P", script, system, case[1], device],
        env=os.environ | dict.fromkeys(_CACHES, str(cache)) | {"PYTHONPATH": path},
    )
    return {"process_seconds": time.perf_counter() - began, **json.loads(printed)}


def cells(row: dict[str, Any]) -> dict[str, str]:
    def waited(run: dict[str, float]) -> float:
        return run["import_seconds"] + run["first_call_seconds"]

    first, old = waited(row["first"]), row["earlier"] and waited(row["earlier"])
    return {
        "System": row["system"],
        "Method": row["method"],
        "Empty cache, s": f"{first:.1f}",
        "At the first release, s": f"{old:.1f} ({first / old:.0%})" if old else "",
        "Filled cache, s": f"{waited(row['later']):.2f}",
        "Second call, ms": f"{1e3 * row['later']['second_call_seconds']:.1f}",
    }
