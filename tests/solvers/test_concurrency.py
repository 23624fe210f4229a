"""Threads, streams, forked processes and signals."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import krylovgpu as kg
from benchmarks.soak import own_stream
from tests.support import host, on, random_values, residual, run_python, solve_quietly, tridiagonal

A = kg.gallery.diffusion((150, 150))
B = random_values(150 * 150, "float64")


def test_set_up_and_solve_on_different_threads_and_streams(preconditioner, device):
    def set_up():
        with own_stream(device):
            return kg.CG(A, preconditioner=preconditioner, device=device)

    def solve(solver):
        with own_stream(device):
            return host(solver.solve(on(device, B)).x).tobytes()

    expected = kg.CG(A, preconditioner=preconditioner, device=device).solve(B).x.tobytes()
    with ThreadPoolExecutor(1) as pool:
        shared = pool.submit(set_up).result()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(solve, [shared] * 3)) == {expected}
        assert set(pool.map(lambda _: solve(set_up()), range(6))) == {expected}


def test_solvers_on_two_threads_share_a_built_preconditioner(device):
    M = kg.IC0().build(A, device)

    def solve(b):
        with own_stream(device):
            return residual(A, kg.CG(A, preconditioner=M).solve(b).x, b)

    with ThreadPoolExecutor(2) as pool:
        assert max(pool.map(solve, [B, B[::-1], B + 1, -B])) <= 1e-8


SOLVE = """
import multiprocessing, numpy as np, krylovgpu as kg
from concurrent.futures import ThreadPoolExecutor
A = kg.gallery.diffusion((150, 150))
def solve(_):
    return kg.CG(A, preconditioner=kg.Jacobi(), device="cpu").solve(np.ones(150 * 150)).converged
"""


def test_threads_survive_numbas_fallback_threading_layer():
    script = SOLVE + "print(all(ThreadPoolExecutor(4).map(solve, range(8))))"
    assert run_python("-c", script, NUMBA_THREADING_LAYER="workqueue").stdout == "True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_can_solve():
    script = SOLVE + (
        "solve(0)\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    print(pool.map_async(solve, range(2)).get(100))"
    )
    assert run_python("-c", script).stdout == "[True, True]\n"


def test_ctrl_c_ends_a_solve_and_leaves_the_solver_usable(device):
    # Uninterrupted, this takes half a million steps.
    solver, b = kg.CG(tridiagonal(1_000_000), device=device), np.ones(1_000_000)
    expected = solve_quietly(solver, b, maxiter=20).x
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            solver.solve(b)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert np.array_equal(solve_quietly(solver, b, maxiter=20).x, expected)
