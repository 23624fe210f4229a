"""Recording steps in a CUDA graph: what may disturb it, and the host loop in its place."""

import contextlib
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import krylovgpu as kg
from tests.support import random_values, solve_quietly, tridiagonal

A = kg.gallery.diffusion((150, 150))
B = random_values(150 * 150, "float64")


@pytest.mark.gpu
def test_drivers_without_while_nodes_give_the_same_bits(method, monkeypatch):
    from krylovgpu.backends.cuda import graph

    expected = method(A, preconditioner=kg.IC0(), device="cuda").solve(B)
    monkeypatch.setattr(graph, "has_while_nodes", lambda: False)
    result = method(A, preconditioner=kg.IC0(), device="cuda").solve(B)
    assert result.x.tobytes() == expected.x.tobytes()
    assert not any("from the host" in note for note in expected.notes)
    assert any("from the host" in note and "12.4" in note for note in result.notes)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call", ["cuGraphConditionalHandleCreate", "cuGraphInstantiate", "cuGraphLaunch"]
)
def test_a_driver_that_refuses_the_graph_gives_the_same_bits(call, method, monkeypatch):
    from cuda.bindings import driver

    def refuse(*_):
        return (driver.CUresult.CUDA_ERROR_NOT_SUPPORTED,)

    refuse.__name__ = call
    block = np.column_stack([B, B[::-1]])
    expected = method(A, preconditioner=kg.IC0(), device="cuda").solve(block)
    monkeypatch.setattr(driver, call, refuse)
    result = method(A, preconditioner=kg.IC0(), device="cuda").solve(block)
    assert result.x.tobytes() == expected.x.tobytes()
    assert result.history.tolist() == expected.history.tolist()
    (note,) = [note for note in result.notes if "from the host" in note]
    assert f"{call} failed with CUDA_ERROR_NOT_SUPPORTED" in note


@pytest.mark.gpu
@pytest.mark.parametrize("steps", [1, 6, 7, 1021, 1022])
@pytest.mark.parametrize("solver", [kg.CG, kg.BiCGStab])
def test_steps_recorded_in_pairs_end_where_single_ones_do(solver, steps):
    line = solver(tridiagonal(len(B)), preconditioner=kg.Jacobi(), maxiter=steps, device="cuda")
    paired, single = solve_quietly(line, B), solve_quietly(line, B, callback=lambda _: None)
    assert paired.iterations == single.iterations == steps
    assert paired.history.tolist() == single.history.tolist()
    assert paired.x.tobytes() == single.x.tobytes()


def during_recordings(monkeypatch, disturb):
    """Returns a list that grows by one with each attempt."""
    from krylovgpu.backends.cuda.loop import DeviceLoop

    attempts, undisturbed = [], DeviceLoop._record_step

    def record_step(loop, condition):
        attempts.append(condition)
        disturb(len(attempts))
        undisturbed(loop, condition)

    monkeypatch.setattr(DeviceLoop, "_record_step", record_step)
    return attempts


@pytest.mark.gpu
@pytest.mark.parametrize("spoilt", [1, 99])
def test_a_wait_for_the_whole_device_during_the_recording_does_no_harm(spoilt, monkeypatch):
    import cupy

    def wait():
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            cupy.cuda.Device().synchronize()

    def spoil(attempt):
        if attempt <= spoilt:
            with ThreadPoolExecutor() as pool:
                pool.submit(wait).result()

    expected = kg.CG(A, device="cuda").solve(B).x
    attempts = during_recordings(monkeypatch, spoil)
    assert kg.CG(A, device="cuda").solve(B).x.tobytes() == expected.tobytes()
    assert len(attempts) == min(spoilt + 1, 3)


@pytest.mark.gpu
def test_a_body_that_the_driver_really_refuses_is_run_from_the_host(monkeypatch):
    import cupy
    from cuda.bindings import driver

    def allocate(_):  # a while node may hold no such nodes
        stream = cupy.cuda.get_current_stream().ptr
        status, pointer = driver.cuMemAllocAsync(8, stream)
        if status == driver.CUresult.CUDA_SUCCESS:
            driver.cuMemFreeAsync(pointer, stream)

    expected = kg.CG(A, device="cuda").solve(B).x
    during_recordings(monkeypatch, allocate)
    result = kg.CG(A, device="cuda").solve(B)
    assert result.x.tobytes() == expected.tobytes()
    assert any("from the host" in note for note in result.notes)


@pytest.mark.gpu
def test_a_factorisation_on_another_thread_waits_for_the_recording(monkeypatch):
    factors, lines = (M.build(A, "cuda") for M in (kg.IC0(), kg.Tridiagonal()))
    expected, answers = lines @ B, []

    def refactorise_then_relax():
        factors.update(A)
        return lines @ B

    def start(_):
        answers.append(pool.submit(refactorise_then_relax))
        time.sleep(0.5)

    attempts = during_recordings(monkeypatch, start)
    with ThreadPoolExecutor(1) as pool:
        assert kg.CG(A, device="cuda").solve(B).converged
    assert len(attempts) == 1
    assert answers[0].result().tobytes() == expected.tobytes()


@pytest.mark.gpu
def test_the_collector_frees_no_factorisation_during_a_recording(monkeypatch):
    held = [kg.IC0().build(A, "cuda")]

    def make_garbage(_):
        cycle = [held.copy()]
        cycle.append(cycle)
        held.clear()
        del cycle
        return [[] for _ in range(10 * gc.get_threshold()[0])]

    attempts = during_recordings(monkeypatch, make_garbage)
    assert kg.CG(A, preconditioner=kg.Tridiagonal(), device="cuda").solve(B).converged
    assert len(attempts) == 1
    assert gc.isenabled()
