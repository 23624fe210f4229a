"""Choosing on a `DistributedMatrix`: the same on all ranks, and right."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from tests.distributed.on_ranks.support import LAST, RANK, is_the_same_everywhere, shared, whole
from tests.preconditioners.coupled import systems
from tests.support import assert_close, on, random_values, residual, solve_quietly

KINDS = {
    "diffusion": (lambda: gallery.jumps((200, 200)), kg.AMG),
    "floating": (lambda: gallery.neumann((200, 200)), kg.AMG),
    "stokes": (lambda: systems.flow(64).matrix(), kg.FieldSplit),
    "reservoir": (lambda: systems.reservoir(151), kg.CPR),
    "flow": (lambda: gallery.convection(20), object),
    "blocks": (
        lambda: sp.kron(gallery.convection(5), [[3, 1, 1], [0.5, 3, 1], [1, 0.1, 9]]),
        object,
    ),
    "waves": (lambda: systems.waves(80)[0], object),
    "no diagonal": (lambda: sp.csr_array(np.eye(50)[::-1] + np.eye(50, k=1) / 2), object),
    "indefinite": (lambda: gallery.poisson((20, 20)) - 3.3 * sp.eye_array(400), object),
}


@pytest.mark.parametrize("name", KINDS)
def test_all_ranks_choose_one_method_that_repeats(name, device):
    build, kind = KINDS[name]
    A = sp.csr_array(build())
    (matrix, rows), b = shared(A, "one empty", device), A @ random_values(A.shape[0], A.dtype)
    result = kg.solve(matrix, on(device, b[rows]))
    assert residual(A, whole(result.x), b) <= 1e-8
    assert is_the_same_everywhere((result.choice, result.iterations))
    assert device == "cuda" or isinstance(result.choice.preconditioner, kind)
    assert result.choice.build(matrix).solve(b[rows]).converged


def test_each_rank_gives_its_own_part_of_a_hint(device):
    A, nodes = gallery.elasticity((60, 10, 10)), gallery.elasticity_nodes((60, 10, 10))
    (matrix, rows), b = shared(A, "one empty", device, unit=3), np.ones(A.shape[0])
    result = kg.solve(matrix, b[rows], coordinates=nodes[rows.start // 3 : rows.stop // 3])
    alone = kg.CG(A, preconditioner=kg.AMG(kg.rigid_body_modes(nodes)), device=device).solve(b)
    assert result.iterations <= alone.iterations + 1
    assert residual(A, whole(result.x), b) <= 1e-8

    saddle = systems.flow(8)
    (matrix, rows), b = shared(saddle.matrix(), device=device), np.ones(len(saddle.labels))
    result = kg.solve(matrix, b[rows], fields=saddle.labels[rows], preconditioner="field_split")
    assert residual(saddle.matrix(), whole(result.x), b) <= 1e-8


def test_a_sequence_with_updates_of_both_kinds(device):
    K, b = sp.csr_array(gallery.poisson((80, 80))), random_values(6400, "float64")
    matrix, rows = shared(K, device=device)
    solver, steps = kg.Auto(matrix, warm_start=3), []
    wider = sp.csr_array(K + sp.eye_array(6400, k=3000) / 100)
    for A in (K, 2 * K, wider, K):
        solver.update(A[rows])
        watch = steps.append if RANK == LAST else None
        assert residual(A, whole(solver.solve(b[rows], callback=watch).x), b) <= 1e-8
    assert residual(K.T, whole(solver.solve(b[rows], transpose="T").x), b) <= 1e-8
    assert bool(steps) == (RANK == LAST)


def test_a_system_with_no_solution_and_one_stored_triangle(device):
    A, b = gallery.neumann((9, 8)), np.eye(72)[0]
    matrix, rows = shared(A, device=device)
    result = solve_quietly(kg.Auto(matrix), b[rows])
    assert result.status == "inconsistent"
    assert_close(whole(result.x), np.linalg.pinv(A.toarray(), rtol=1e-10) @ b, 1e-6)
    result = kg.solve(shared(sp.tril(A), device=device)[0], b[rows])
    assert any("lower triangular" in note for note in result.notes)
