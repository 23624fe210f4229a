"""`warm_start`, against the least-squares fit that defines it."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from tests.support import dominant, host, is_single, on, random_values, residual


def least_residual(A, solutions, b):
    W = (A @ np.transpose(solutions)).astype(complex)
    return np.linalg.norm(b - W @ np.linalg.lstsq(W, b)[0]) / np.linalg.norm(b)


@pytest.mark.parametrize("count", [1, 3, 14])
@pytest.mark.parametrize("updates", [False, True])
def test_the_start_is_the_best_of_the_last_solutions(method, count, updates, dtype, device):
    A, solutions = dominant(40, dtype, hermitian=True), []
    solver = method(on(device, A), preconditioner=kg.IC0(ordering="multicolor"), warm_start=count)
    for step in range(2 * count + 2):
        if updates:
            A.setdiag(A.diagonal() * (1 + abs(random_values(40, "float32", step)) / 9))
            solver.update(on(device, A))
        b = random_values(40, dtype, step)
        result = solver.solve(b)
        expected = least_residual(A, solutions[-count:], b) if solutions else 1
        assert result.history[0] == pytest.approx(expected, 1e-3 if is_single(dtype) else 1e-9)
        solutions.append(host(result.x))


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_a_smooth_sequence_takes_under_half_the_steps(scale, device):
    A, line = kg.gallery.poisson((30, 30)), np.linspace(0, 1, 900)
    warm, plain = (kg.CG(A, warm_start=count, device=device) for count in (10, 0))
    x, counts = None, np.zeros(2)
    for t in np.linspace(0, 1, 60):
        b = scale * np.exp(-9 * (line - t) ** 2)
        first, second = warm.solve(b), plain.solve(b, x)
        assert residual(A, first.x, b) <= 1e-8
        x, counts = second.x, counts + [first.iterations, second.iterations]  # noqa: RUF005
    assert counts[0] < counts[1] / 2


@pytest.mark.parametrize("as_operator", [False, True])
def test_repeats_zeros_blocks_and_a_given_start(as_operator):
    A, B = dominant(40, "float64", hermitian=False), random_values((40, 3), "float64")
    solver = kg.GMRES(aslinearoperator(A) if as_operator else A, rtol=1e-12, warm_start=4)
    solver.solve(B)
    for b in (B[:, 0], B[:, 0], 0 * B[:, 0], B @ [1, 2, 3]):
        result = solver.solve(b, rtol=1e-8)
        assert (result.iterations, result.notes) == (0, ())
    guess = random_values(40, "float64", 5)
    assert solver.solve(A @ guess + B[:, 1], guess, rtol=1e-8).iterations == 0
    assert residual(A.T, solver.solve(B[:, 0], transpose="T").x, B[:, 0]) <= 1e-12


@pytest.mark.parametrize("count", [-1, 1.5, True, 101, "ten"])
def test_a_bad_count_is_named(count):
    for make in (lambda **k: kg.CG(np.eye(2), **k), lambda **k: kg.Auto(np.eye(2), **k), kg.Krylov):
        with pytest.raises(kg.InputError, match="warm_start must be"):
            make(warm_start=count)
