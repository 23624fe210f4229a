"""Solving with a solver that the user has built, whatever values it holds at the time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from krylovgpu.auto import Auto
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.gradients.assembly import Assembly, Pattern
from krylovgpu.gradients.task import Task, judge_symmetry
from krylovgpu.inputs.matrices import CheckedMatrix
from krylovgpu.result import Result
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.bases import SparseBasis


class _Given(NamedTuple):
    """The matrix that a solver was last given here, and holds until its count of updates moves."""

    csr: Csr
    is_hermitian: bool
    updates: int


_LAST: WeakKeyDictionary[Solver | Auto, _Given] = WeakKeyDictionary()
_ASSEMBLIES: WeakKeyDictionary[Solver | Auto, Assembly] = WeakKeyDictionary()


@contextmanager
def borrowed(
    solver: Solver | Auto, task: Task, backend: Backend
) -> Iterator[Callable[[Pattern, Array, Array], Result]]:
    """A function of a pattern, its values and `b`. A derivative leaves the solver as it was."""
    before: list[Csr] = []

    def remember(held: Csr) -> None:
        if task.is_derivative and not before:
            before.append(held.copy())

    def solve(pattern: Pattern, values: Array, b: Array) -> Result:
        assembly = _ASSEMBLIES.get(solver)
        if not (assembly and assembly.serves(backend, pattern)):
            assembly = _ASSEMBLIES[solver] = Assembly(backend, pattern)
        matrix = assembly.matrix(values)
        return solve_with(solver, task, matrix, b, remember)

    with solver._lock:
        try:
            yield solve
        finally:
            for held in before:
                # It has passed the solver's test once, perhaps as nearly Hermitian.
                is_marked = held.found_hermitian or (needs_hermitian(solver) and _checks(solver))
                solver.update(
                    CheckedMatrix(replace(held, found_hermitian=is_marked), solver.device)
                )


def solve_with(
    solver: Solver | Auto,
    task: Task,
    matrix: CheckedMatrix,
    b: Array,
    before_update: Callable[[Csr], None] = lambda _: None,
) -> Result:
    """The solver is updated only if its values differ. They are read, so nothing can go unseen."""
    backend = solver._backend
    with backend.active():
        new, last = matrix.to_csr(backend), _LAST.pop(solver, None)
        if last and not (last.updates == solver._updates and last.csr.indices is new.indices):
            last = None
        if not (last and backend.are_equal((last.csr.values, new.values))):
            last = _bring_up_to_date(
                solver, matrix, None if task.is_derivative else last, before_update
            )
        _LAST[solver] = last
    return task.solve(solver, b, last.is_hermitian)


def _bring_up_to_date(
    solver: Solver | Auto,
    matrix: CheckedMatrix,
    last: _Given | None,
    before_update: Callable[[Csr], None],
) -> _Given:
    """With `last`, the values are known to differ, and those that are held need not be read."""
    backend = solver._backend
    new = given = matrix.to_csr(backend)
    held = last.csr if last else _held_by(solver)
    if isinstance(solver, Solver) and not last:  # it takes a part of its pattern; an `Auto`, any
        new = matrix.on_pattern(backend, held)
    new, is_hermitian = judge_symmetry(backend, new, needs_hermitian(solver))
    pairs = (held.indptr, new.indptr), (held.indices, new.indices), (held.values, new.values)
    if last or not backend.are_equal(*pairs):
        before_update(held)
        solver.update(CheckedMatrix(replace(new, block_hint=held.block_hint), backend.name))
    copy = replace(given, values=given.values.copy(), block_hint=held.block_hint)
    return _Given(copy, is_hermitian, solver._updates)


def needs_hermitian(solver: Solver | Auto) -> bool:
    if isinstance(solver, Auto):
        return bool(solver._fixed.needs_hermitian)
    return bool(solver._who_needs_hermitian())


def _checks(solver: Solver | Auto) -> bool:
    return solver._settings.get("check", True) if isinstance(solver, Auto) else solver._check


def _held_by(solver: Solver | Auto) -> Csr:
    """It may be the solver's own storage, which an update overwrites."""
    A = solver._A if isinstance(solver, Auto) else solver._system()
    if not isinstance(A, Csr) or A.halo:
        raise InputError(
            "solver was built on a LinearOperator or a DistributedMatrix; for gradients, build it "
            "on a stored matrix with the pattern of A"
        )
    if isinstance(solver, Solver) and isinstance(solver._nullspace, SparseBasis):
        return solver._nullspace.with_pivots(A, undo=True)
    return A
