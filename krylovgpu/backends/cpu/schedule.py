"""Sharing a triangular solve among threads.

Rows are not sorted into levels one by one, which would scatter every access. Runs of consecutive
rows, such as a few lines of a grid, become tasks, and the tasks are sorted into levels.
"""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array
from krylovgpu.backends.cpu.threads import serial, thread_count

_TASK_ROWS = 512
_THREADED_FROM_ROWS = 1500  # in a level; less does not pay for waking the threads


class Schedule(NamedTuple):
    tasks: Array  # the first and the end step of each, level by level
    stages: Array  # the first and the end task of each, and whether its tasks are independent


def plan(
    pointers: Array, columns: Array, follows: Array, lower: bool, block: int
) -> Schedule | None:
    """`None` where threads would not help. Step s solves row s, or for an upper triangle n−1−s."""
    if thread_count() == 1:
        return None
    n = len(pointers) - 1
    firsts, levels = _cut_tasks(pointers, columns, follows, lower, block)
    ends = np.append(firsts[1:], n)[: len(firsts)]
    counts, rows = np.bincount(levels), np.bincount(levels, ends - firsts)
    wide = (counts > 1) & (rows >= _THREADED_FROM_ROWS)
    if 2 * rows[wide].sum() <= n:
        return None
    # Narrow levels that follow one another make one stage, for one thread.
    opens = np.flatnonzero(wide | np.append(True, wide[:-1]))
    bounds = np.append(np.append(0, np.cumsum(counts))[opens], len(firsts))
    order = np.argsort(levels, kind="stable")
    return Schedule(
        np.column_stack([firsts[order], ends[order]]),
        np.column_stack([bounds[:-1], bounds[1:], wide[opens]]),
    )


@serial
def _cut_tasks(
    pointers: Array, columns: Array, follows: Array, lower: bool, block: int
) -> tuple[Array, Array]:
    n = len(pointers) - 1
    task_of, firsts, levels = np.empty(n, np.int32), np.empty(n, np.int64), np.empty(n, np.int64)
    task = -1
    for step in range(0, n, block):
        needed, chained = 0, follows[step]
        for k in range(pointers[step], pointers[step + 1] - (block > 1)):
            other = task_of[columns[k] if lower else n - 1 - np.int64(columns[k])]
            if other == task:
                chained = True
            else:
                needed = max(needed, levels[other] + 1)
        full = task < 0 or step - firsts[task] >= _TASK_ROWS
        if full or (not chained and needed != levels[task]):
            if chained:
                needed = max(needed, levels[task] + 1)
            task += 1
            firsts[task], levels[task] = step, needed
        else:  # no later task knows this one yet, so it may still move up
            levels[task] = max(levels[task], needed)
        for row in range(step, step + block):
            task_of[row] = task
    return firsts[: task + 1], levels[: task + 1]
