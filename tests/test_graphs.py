"""Where no CUDA graph can be recorded, the host loop gives the same bits."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.gpu
@pytest.mark.parametrize("steps", [1, 6, 7, 1021, 1022])
@pytest.mark.parametrize("solver", [kg.CG, kg.BiCGStab])
def test_steps_recorded_in_pairs_end_where_single_ones_do(solver, steps):
    line = solver(tridiagonal(len(B)), preconditioner=kg.Jacobi(), maxiter=steps, device="cuda")
    paired, single = solve_quietly(line, B), solve_quietly(line, B, callback=lambda _: None)
    assert paired.iterations == single.iterations == steps
    assert paired.history.tolist() == single.history.tolist()
    assert paired.x.tobytes() == single.x.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("spoilt", [1, 99])
def test_a_wait_for_the_whole_device_during_the_recording_does_no_harm(spoilt, monkeypatch):
    import cupy

    from krylovgpu.backends.cuda.loop import DeviceLoop

    def wait():
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            cupy.cuda.Device().synchronize()

    def record_step(loop, condition):
        attempts.append(condition)
        if len(attempts) <= spoilt:
            with ThreadPoolExecutor() as pool:
                pool.submit(wait).result()
        unspoilt(loop, condition)

    expected, attempts, unspoilt = kg.CG(A, device="cuda").solve(B).x, [], DeviceLoop._record_step
    monkeypatch.setattr(DeviceLoop, "_record_step", record_step)
    assert kg.CG(A, device="cuda").solve(B).x.tobytes() == expected.tobytes()
    assert len(attempts) == min(spoilt + 1, 3)
