"""The set-ups for calls that give a `Krylov`, or no solver. The last few are kept."""

import threading
from typing import NamedTuple

from krylovgpu.auto import Auto
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.gradients.assembly import Assembly, Pattern
from krylovgpu.gradients.built import solve_with
from krylovgpu.gradients.task import Task, judge_symmetry
from krylovgpu.inputs.matrices import CheckedMatrix
from krylovgpu.result import Result
from krylovgpu.solvers import Krylov

MOST_KEPT = 4


class _Entry(NamedTuple):
    key: tuple[Krylov | None, DType, DType]
    assembly: Assembly
    solver: Auto  # even for a `Krylov`, since it sets up anew when updates have left it stale


_ENTRIES: list[_Entry] = []  # the most recent last
_LOCK = threading.Lock()


def clear_cache() -> None:
    """Free the set-ups that `solve` has made and kept, in PyTorch and JAX alike.

    Solvers that you built are not touched. A later solve or backward pass sets up again.
    """
    with _LOCK:
        _ENTRIES.clear()


def solve(
    method: Krylov | None, task: Task, backend: Backend, pattern: Pattern, values: Array, b: Array
) -> Result:
    key = method, values.dtype, b.dtype
    assembly, solver = _take(key, backend, pattern)
    matrix = assembly.matrix(values)
    result = solve_with(solver, task, matrix, b) if solver else None
    # Whether a solve succeeds must not depend on the matrices that came before.
    if solver is None or result is None or (solver._updates and task.failure(result)):
        solver = _new_solver(method, backend, matrix, b.dtype)
        result = solve_with(solver, task, matrix, b)
    with _LOCK:
        _ENTRIES.append(_Entry(key, assembly, solver))
        del _ENTRIES[:-MOST_KEPT]
    return result


def _take(key: object, backend: Backend, pattern: Pattern) -> tuple[Assembly, Auto | None]:
    """An entry leaves the cache while it is in use, so no two threads share it."""
    with _LOCK:
        for index, entry in reversed(list(enumerate(_ENTRIES))):
            if entry.key == key and entry.assembly.serves(backend, pattern):
                del _ENTRIES[index]
                return entry.assembly, entry.solver
        del _ENTRIES[: 1 - MOST_KEPT]  # before the new set-up needs the memory
    return Assembly(backend, pattern), None


def _new_solver(
    method: Krylov | None, backend: Backend, matrix: CheckedMatrix, dtype: DType
) -> Auto:
    needs_hermitian = method is not None and method.solver._needs_hermitian
    csr, _ = judge_symmetry(backend, matrix.to_csr(backend), needs_hermitian)
    own_type = method and method.dtype
    return Auto(CheckedMatrix(csr, backend.name), solver=method, dtype=own_type or dtype)
