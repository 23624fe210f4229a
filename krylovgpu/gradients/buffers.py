"""Solving in a framework's own buffers, on its stream, for all the systems of a `vmap`."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends import dlpack
from krylovgpu.backends.arrays import Array
from krylovgpu.gradients import cache
from krylovgpu.gradients.arguments import AnySolver
from krylovgpu.gradients.assembly import Pattern
from krylovgpu.gradients.built import borrowed
from krylovgpu.gradients.task import Task
from krylovgpu.inputs.foreign.streams import on_stream
from krylovgpu.solvers import Krylov


def solve_into(
    x: Any,
    solver: AnySolver,
    task: Task,
    pattern: Pattern,
    values: Any,
    b: Any,
    stream: Callable[[], int],
) -> None:
    """The arrays are anything that DLPack exports, on one device; `b` and `x` end in ``(n, k)``.

    Each `vmap` adds a leading axis to every array, of length 1 where that array is not mapped.
    Right-hand sides that share a matrix are solved as one block.
    """
    if 0 in x.shape:
        return
    x, b = dlpack.view("x", x), dlpack.view("b", b)
    arrays = [dlpack.view("A", each) for each in (pattern.first, pattern.second, values)]
    backend = backends.get(backends.home_of(b))
    xp, matrices = backend.xp, np.broadcast_shapes(*(each.shape[:-1] for each in arrays))
    solving = (
        nullcontext(partial(cache.solve, solver, task, backend))
        if solver is None or isinstance(solver, Krylov)
        else borrowed(solver, task, backend)
    )
    with on_stream(backend, stream), solving as solve:
        b = xp.broadcast_to(b, x.shape)
        for index in np.ndindex(matrices):
            first, second, own = (_member(each, index) for each in arrays)
            part = tuple(
                i if size > 1 else slice(None) for i, size in zip(index, matrices, strict=True)
            )
            target, block = (xp.moveaxis(each[(*part, ...)], -2, 0) for each in (x, b))
            block = block.reshape(pattern.n, -1)
            block = block[:, 0] if block.shape[1] == 1 else block
            result = solve(pattern._replace(first=first, second=second), own, block)
            task.report(result)
            # A solver that the user built may work in a wider type.
            solution = result.x if x.dtype.kind == "c" else result.x.real
            target[...] = solution.reshape(target.shape)


def _member(array: Array, index: tuple[int, ...]) -> Array:
    return array[(*(min(i, size - 1) for i, size in zip(index, array.shape, strict=False)), ...)]
