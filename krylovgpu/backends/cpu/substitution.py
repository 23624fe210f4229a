"""Forward and backward substitution; the twin of `substitution.cu`.

Rows are stored in the order in which they are solved, divided by their diagonal entry, in strips:
one column index a block. With blocks, a row's last strip is its own block, padded with zeros.
Without, the entry for the row solved just before is kept apart, so that its unknown can stay in a
register: on a grid, waiting for that one takes longer than all the rest.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from krylovgpu.backends.arrays import Array, Csr, narrowed
from krylovgpu.backends.cpu import schedule
from krylovgpu.backends.cpu.matrix import unsigned_arrays
from krylovgpu.backends.cpu.threads import (
    CHUNK_ROWS,
    fusing,
    serial,
    thread_count,
    thread_shares,
    threaded,
)
from krylovgpu.backends.protocol import Apply, TriangleLayout

_THREADED_FROM_UNKNOWNS = 50_000


class _Rows(NamedTuple):
    lower: bool
    shape: tuple[int, ...]  # as long as a block is wide, which Numba compiles as a constant
    pointers: Array
    columns: Array
    weights: Array
    follows: Array  # whether a row has an entry for the one before,
    nearest: Array  # and its weight
    inverses: Array


class Substitution:
    reads_in_place = False

    def __init__(self, csr: Csr, layout: TriangleLayout) -> None:
        block, lower = layout.block, layout.lower
        self._source = (*unsigned_arrays(csr)[:2], layout.unit)
        pointers, follows = _count_strips(*self._source, lower, block)
        columns = np.empty(pointers[-1], np.uint32)
        weight_type = narrowed(csr.dtype) if layout.single else csr.dtype
        weights, nearest = (np.zeros(size, weight_type) for size in (len(columns) * block, csr.n))
        inverses = np.ones(csr.n, csr.dtype)
        self._rows = _Rows(
            lower, (0,) * block, pointers, columns, weights, follows, nearest, inverses
        )
        self.set_values(csr.values)
        self._schedule = schedule.plan(pointers, columns, follows, lower, block)
        self._shares = thread_shares()

    def set_values(self, values: Array, sources: None = None) -> None:
        _fill(*self._source, values, *self._rows)

    def solve(self, b: Array, x: Array) -> None:
        if self._schedule is None:
            _solve_tasks(np.array([[0, len(b)]]), 0, 1, b, x, *self._rows)
        else:
            _solve_stages(self._shares, *self._schedule, b, x, *self._rows)

    def bind(self, width: int) -> Apply:
        """Threads share out the columns, and a task's rows stay in cache for all of a thread's."""
        n, rows = len(self._rows.inverses), CHUNK_ROWS * len(self._rows.shape)
        firsts = np.arange(0, n, rows)
        tasks = np.column_stack([firsts, np.minimum(firsts + rows, n)])
        is_large = n * width >= _THREADED_FROM_UNKNOWNS
        shares, threads = (self._shares, thread_count()) if is_large else (self._shares[:1], 1)
        return lambda b, x: _solve_columns(shares, tasks, threads, b.T, x.T, *self._rows)


@serial
def _count_strips(
    indptr: Array, indices: Array, unit: bool, lower: bool, block: int
) -> tuple[Array, Array]:
    n = len(indptr) - 1
    pointers, follows = np.zeros(n + 1, np.uint32), np.zeros(n, np.bool_)
    for step in range(n):
        row = step if lower else n - 1 - step
        first, end = np.int64(indptr[row]), np.int64(indptr[row + 1])
        count = end - first - (not unit)
        if block > 1:
            count = count // block + 1
        elif count:
            follows[step] = abs(indices[first + count - 1 if lower else end - count] - row) == 1
        pointers[step + 1] = pointers[step] + count - follows[step]
    return pointers, follows


@serial
def _fill(
    indptr: Array,
    indices: Array,
    unit: bool,
    values: Array,
    lower: bool,
    shape: tuple[int, ...],
    pointers: Array,
    columns: Array,
    weights: Array,
    follows: Array,
    nearest: Array,
    inverses: Array,
) -> None:
    n, block = len(inverses), len(shape)
    for step in range(n):
        row = step if lower else n - 1 - step
        first, end = np.int64(indptr[row]), np.int64(indptr[row + 1])
        inverse = inverses[step] = (
            inverses[step] if unit else 1 / values[end - 1 if lower else first]
        )
        count = end - first - (not unit) - follows[step]
        # From the far end, so that the entries that are ready last come last.
        for taken in range(count):
            position = np.uint64(first + taken if lower else end - 1 - taken)
            strip, within = np.int64(pointers[step]) + taken // block, indices[position] % block
            columns[np.uint64(strip)] = indices[position] - within
            weights[np.uint64(strip * block + within)] = values[position] * inverse
        if follows[step]:
            nearest[step] = values[first + count if lower else end - 1 - count] * inverse
        if block > 1:
            columns[pointers[step + 1] - 1] = row - row % block


@fusing
def _solve_tasks(
    tasks: Array,
    first_task: int,
    end_task: int,
    b: Array,
    x: Array,
    lower: bool,
    shape: tuple[int, ...],
    pointers: Array,
    columns: Array,
    weights: Array,
    follows: Array,
    nearest: Array,
    inverses: Array,
) -> None:
    block, one, last_row = np.uint64(len(shape)), np.uint64(1), np.uint64(len(b) - 1)
    for task in range(first_task, end_task):
        first, end = np.uint64(tasks[task, 0]), np.uint64(tasks[task, 1])
        before = x.dtype.type(0)
        if b.ndim == 1:  # noqa: SIM102  (Numba prunes the test of ndim only if it stands alone)
            if first < end and follows[first]:
                before = x[first - one if lower else last_row - first + one]
        for step in range(first, end):
            row = step if lower else last_row - step
            if block > one and step % block == 0:  # padding must not meet a stale NaN
                for c in range(block):
                    x[row + c if lower else row - c] = 0
            strips = range(np.uint64(pointers[step]), np.uint64(pointers[step + one]))
            if b.ndim == 1:
                total = inverses[step] * b[row]
                for k in strips:
                    part = weights[k * block] * x[columns[k]]
                    for c in range(one, block):
                        part += weights[k * block + c] * x[columns[k] + c]
                    total -= part
                x[row] = before = total - nearest[step] * before if block == one else total
            else:
                for j in range(b.shape[1]):
                    x[row, j] = inverses[step] * b[row, j]
                for k in strips:
                    for c in range(block):
                        weight, column = weights[k * block + c], columns[k] + c
                        for j in range(b.shape[1] if column != row else 0):
                            x[row, j] -= weight * x[column, j]
                for j in range(b.shape[1] if follows[step] else 0):
                    x[row, j] -= nearest[step] * x[row - one if lower else row + one, j]


@threaded(reorder_sums=False)
def _solve_stages(
    shares: Array, tasks: Array, stages: Array, b: Array, x: Array, *rows: Array
) -> None:
    lower, shape, pointers, columns, weights, follows, nearest, inverses = rows
    for stage in range(len(stages)):
        first, count = stages[stage, 0], stages[stage, 1] - stages[stage, 0]
        if not stages[stage, 2]:
            _solve_tasks(tasks, first, first + count, b, x, *rows)
            continue
        for share in prange(len(shares)):
            begin = first + count * np.int64(share) // len(shares)
            end = first + count * (np.int64(share) + 1) // len(shares)
            _solve_tasks(
                tasks,
                begin,
                end,
                b,
                x,
                lower,
                shape,
                pointers,
                columns,
                weights,
                follows,
                nearest,
                inverses,
            )


@threaded(reorder_sums=False)
def _solve_columns(
    shares: Array, tasks: Array, threads: int, b: Array, x: Array, *rows: Array
) -> None:
    lower, shape, pointers, columns, weights, follows, nearest, inverses = rows
    for thread in prange(threads):
        mine = range(np.int64(thread), len(b), threads)
        for task in range(len(tasks)):
            for j in mine:
                _solve_tasks(
                    tasks,
                    task,
                    task + 1,
                    b[j],
                    x[j],
                    lower,
                    shape,
                    pointers,
                    columns,
                    weights,
                    follows,
                    nearest,
                    inverses,
                )
