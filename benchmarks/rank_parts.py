"""What one GPU does as a rank of a large job: the measured parts of the model in `docs/mpi.md`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import krylovgpu as kg
from benchmarks import systems
from benchmarks.formatting import Row, milliseconds
from benchmarks.timing import median_seconds
from krylovgpu import backends

_EDGES = (125, 250)  # a billion unknowns on 512 GPUs, and on 64
_FEW_NUMBERS, _ROUNDS = 16, 100


def measure() -> Iterator[Row]:
    from krylovgpu.distributed import DistributedMatrix

    for edge in _EDGES:
        rows = systems.poisson_on_gpu(edge)
        b = systems.to_device("cuda", systems.right_hand_side(edge**3))
        set_up = partial(kg.CG, DistributedMatrix(rows), preconditioner=kg.AMG(cycle="V"))
        set_up().solve(b)
        setup_seconds, solver = median_seconds("cuda", set_up)
        solve_seconds, result = median_seconds("cuda", partial(solver.solve, b))
        yield {
            "system": f"{edge}³",
            "setup_seconds": setup_seconds,
            "solve_seconds": solve_seconds,
            "iterations": result.iterations,
            "residual": systems.true_residual(rows, result.x, b),
            "staging_seconds": [_staging(count) for count in (_FEW_NUMBERS, 6 * edge**2)],
        }


def _staging(count: int) -> float:
    """So many doubles, to the host and back, with the wait and the two kernels around that."""
    backend = backends.get("cuda")
    buffer, values = backend.pinned_buffer(count, np.dtype(float), False), backend.xp.ones(count)

    def rounds() -> None:
        for _ in range(_ROUNDS):
            buffer.array[...] = values
            buffer.to_buffer()
            values[...] = buffer.from_buffer()

    rounds()
    return median_seconds("cuda", rounds, 0.1)[0] / _ROUNDS


def cells(row: Row) -> dict[str, str]:
    few, faces = (f"{seconds * 1e6:.0f}" for seconds in row["staging_seconds"])
    return {
        "Points": row["system"],
        "Set-up, ms": milliseconds(row["setup_seconds"]),
        "Iterations": str(row["iterations"]),
        "ms a step": f"{row['solve_seconds'] / row['iterations'] * 1e3:.2f}",
        "Staging a few numbers, µs": few,
        "Staging six faces, µs": faces,
    }
