"""Memory comes back: after many rounds, after a solver is deleted, and after running out."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest

import krylovgpu as kg
from benchmarks import soak
from benchmarks.systems import RTOL
from tests.support import random_values, solve_quietly, tridiagonal

A = kg.gallery.diffusion((150, 150))
B = random_values(150 * 150, "float64")


@pytest.mark.parametrize("threads", [1, 4])
def test_a_thousand_rounds_leave_memory_flat(threads, device):
    marks = soak.marks(device, threads, side=4)
    assert all(mark["residual"] <= RTOL for mark in marks)
    # The driver's figure counts other processes too, and the RSS counts the allocator's spare.
    # NumPy, Python and each thread's malloc keep small caches, full by the second mark.
    allowed = {
        "python_blocks": 500,
        "heap_bytes": 250_000 * threads,
        "pool_bytes": 0,
        "pinned_bytes": 0,
    }
    for figure in allowed.keys() & marks[0].keys():
        assert marks[-1][figure] - marks[1][figure] <= allowed[figure], marks


def device_memory(device):
    if device == "cpu":
        return 0
    import cupy

    return cupy.get_default_memory_pool().used_bytes()


def test_deleting_a_solver_frees_it_without_the_collector(method, preconditioner, device):
    block = np.column_stack([B, B])
    method(A, preconditioner=preconditioner, device=device).solve(block, rtol=0.1)  # compiles
    gc.collect(0 if device == "cpu" else 2)
    gc.disable()
    try:
        before, solver = (
            device_memory(device),
            method(A, preconditioner=preconditioner, device=device),
        )
        solver.solve(block, rtol=0.1)
        inverse = weakref.ref(solver._setups[solver.dtype].M)
        del solver
        assert (inverse(), device_memory(device)) == (None, before)
    finally:
        gc.enable()


def allocations_of(work):
    import cupy

    class Counter(cupy.cuda.MemoryHook):
        allocations = 0

        def malloc_postprocess(self, **_):
            self.allocations += 1

    with Counter() as counter:
        work()
    return counter.allocations


@pytest.mark.gpu
def test_steps_allocate_nothing(method, preconditioner):
    solver = method(A, preconditioner=preconditioner, device="cuda")
    solve_quietly(solver, B, maxiter=2)  # the first solve may allocate a little, once
    few, many = (allocations_of(partial(solve_quietly, solver, B, maxiter=k)) for k in (2, 70))
    assert few == many


@pytest.mark.gpu
def test_a_graph_holds_no_temporary_array(method, preconditioner, monkeypatch):
    from krylovgpu.backends.cuda.loop import DeviceLoop

    counts, record_step = [], DeviceLoop._record_step

    def counted(*arguments):
        counts.append(allocations_of(partial(record_step, *arguments)))

    monkeypatch.setattr(DeviceLoop, "_record_step", counted)
    solver = method(A, preconditioner=preconditioner, device="cuda")
    solve_quietly(solver, np.column_stack([B, B]), maxiter=2)
    assert set(counts) == {0}


def test_running_out_of_memory_is_a_device_error(device):
    large = tridiagonal(4_000_000)
    with pytest.raises(kg.DeviceError, match=r"out of memory.*restart"):
        kg.GMRES(large.astype(complex), restart=4_000_000, device=device)
    assert kg.CG(A, device=device).solve(B).converged


@pytest.mark.gpu
@pytest.mark.parametrize("megabytes", [1, 2, 4, 6])
def test_memory_comes_back_after_running_out_midway(megabytes):
    import cupy

    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=megabytes * 2**20)
    with cupy.cuda.using_allocator(pool.malloc):
        with pytest.raises(kg.DeviceError, match="out of memory") as caught:
            kg.GMRES(A, preconditioner=kg.ILU0(), device="cuda")
        assert pool.used_bytes() == 0, f"{caught.value!r} keeps arrays alive"
        pool.set_limit(size=0)
        assert kg.GMRES(A, preconditioner=kg.ILU0(), device="cuda").solve(B).converged
