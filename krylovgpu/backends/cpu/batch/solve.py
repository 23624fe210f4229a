"""Sharing out the members of a batch among threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from krylovgpu.backends.arrays import Array, widened
from krylovgpu.backends.batch import WORK_VECTORS, Batch, Figures
from krylovgpu.backends.cpu.batch.methods import Workspace
from krylovgpu.backends.cpu.batch.refinement import kernel_for
from krylovgpu.backends.cpu.threads import Rows, thread_count

_SHARES_A_THREAD = 8  # members differ in their steps, so even shares would not end together


def solve_batch(batch: Batch) -> tuple[Array, Figures]:
    (count, n), dtype, rules = batch.b.shape, batch.b.dtype, batch.rules
    indptr, indices = batch.pattern.indptr.view(np.uint32), batch.pattern.indices.view(np.uint32)
    pattern = (indptr, indices, batch.diagonal, batch.mirrors)
    x = np.zeros_like(batch.b) if batch.x0 is None else batch.x0.copy()
    figures, stop = np.zeros((len(Figures._fields), count)), np.zeros(1, np.uint8)
    kernel = kernel_for(batch.method)

    def solve(members: Rows) -> None:
        vectors = (np.empty(n, dtype), np.empty(n), *np.empty((3, n), widened(dtype)))
        shapes = (len(indices), n, (WORK_VECTORS[batch.method], n), (rules.restart, n))
        values, weights, work, basis = (np.empty(shape, dtype) for shape in shapes)
        hessenberg = np.empty(rules.hessenberg_size, widened(dtype))
        space = Workspace(indptr, indices, values, weights, work, basis, hessenberg, stop)
        kernel(members, pattern, batch.values, batch.b, x, figures, vectors, space, rules)

    # This thread compiles, and then only waits, so it sees Ctrl-C and can tell the others.
    solve((0, 0))
    shares = min(count, _SHARES_A_THREAD * thread_count())
    with ThreadPoolExecutor(thread_count(), "krylovgpu") as pool:
        try:
            list(pool.map(solve, pairwise(count * k // shares for k in range(shares + 1))))
        finally:
            stop[0] = 1
    return x, Figures(*figures)
