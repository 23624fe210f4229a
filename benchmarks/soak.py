"""Memory at marks along a thousand rounds, on one thread and on four with a solver each."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

import krylovgpu as kg
from benchmarks import memory, rounds

_ROUNDS, _ROUNDS_A_MARK = 1000, 250
# With 32³ rows a GPU stores slices and takes colours, and the CPU starts its threads.
_SIDE = 32
_IN_MEGABYTES = {
    "rss_bytes": "RSS, MB",
    "heap_bytes": "C heap, MB",
    "pool_bytes": "CuPy's pool, MB",
    "pinned_bytes": "Pinned, MB",
    "driver_bytes": "GPU by the driver, MB",
}


def measure(device: str) -> Iterator[dict[str, Any]]:
    for threads in (1, 4):
        yield from marks(device, threads, _SIDE)


def marks(device: str, threads: int, side: int) -> list[dict[str, Any]]:
    """The first comes after a warm-up with every kind of round. The threads share the rounds."""
    cycle, found = rounds.cycle(device, side), []
    with (
        warnings.catch_warnings(action="ignore", category=kg.ConvergenceWarning),
        ThreadPoolExecutor(threads) as pool,
    ):
        numbers = range(-len(cycle), 0)
        for done in range(0, _ROUNDS + 1, _ROUNDS_A_MARK):
            shares = [numbers[first::threads] for first in range(threads)]
            residual = float(np.max(list(pool.map(partial(_run, device, cycle), shares))))
            mark = {"threads": threads, "rounds": done, "residual": residual}
            found.append(mark | memory.held(device))
            numbers = range(done, done + _ROUNDS_A_MARK)
    return found


def _run(device: str, cycle: Sequence[rounds.Round], numbers: range) -> float:
    with own_stream(device):
        return np.max([cycle[number % len(cycle)]() for number in numbers])


def own_stream(device: str) -> AbstractContextManager[Any]:
    if device == "cpu":
        return nullcontext()
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


def cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        "Threads": str(row["threads"]),
        "Rounds": f"{row['rounds']:,}",
        "Python's blocks": f"{row['python_blocks']:,}",
        **{head: f"{row[key] / 1e6:,.2f}" for key, head in _IN_MEGABYTES.items() if key in row},
    }
