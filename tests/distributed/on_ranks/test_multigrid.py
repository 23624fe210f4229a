"""One hierarchy across the ranks, which must be that of one process."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from krylovgpu.distributed import DistributedMatrix
from tests.distributed.on_ranks.support import (
    RANK,
    SHARES,
    WORLD,
    is_the_same_everywhere,
    raised_everywhere,
    several_ranks,
    shared,
    whole,
)
from tests.support import assert_close, dominant, on, random_values, residual, twisted

SOLID, NODES = gallery.elasticity((14, 5, 4)), gallery.elasticity_nodes((14, 5, 4))
MODES = kg.rigid_body_modes(NODES)


def shuffled(A, modes=None, size=1):
    """No rank's nodes are then neighbours, as after the refinement of a mesh."""
    nodes = np.random.default_rng(0).permutation(A.shape[0] // size)
    order = (size * nodes[:, None] + np.arange(size)).ravel()
    return sp.csr_array(A)[order][:, order], None if modes is None else modes[order]


def by_components(A, modes=None):
    order = np.arange(A.shape[0]).reshape(-1, 3).T.ravel()
    return sp.csr_array(A)[order][:, order], None if modes is None else modes[order]


def with_empty_rows():
    return sp.block_diag([sp.csr_array((400, 400)), gallery.jumps((30, 30))], "csr"), None


def carried_solid():
    flow = sp.diags_array([1.0, -1.0], offsets=[0, -3], shape=SOLID.shape)
    return SOLID + 0.2 * SOLID.diagonal().mean() * flow, MODES


SYSTEMS = {
    "3-D": lambda: (gallery.diffusion((17, 15, 13)), None),
    "shuffled": lambda: shuffled(gallery.anisotropic((50, 50))),
    "flow": lambda: (gallery.convection(13), None),
    "complex": lambda: twisted((40, 40)),
    "random pattern": lambda: (dominant(2000, "float64", hermitian=True), None),
    "empty rows": with_empty_rows,
    "one level": lambda: (gallery.poisson((4, 5)), None),
    "solid": lambda: (SOLID, MODES),
    "shuffled solid": lambda: shuffled(SOLID, MODES, 3),
    "solid with no modes": lambda: (SOLID, None),
    "solid by components": lambda: by_components(SOLID, MODES),
    "solid in a flow": carried_solid,
}


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_cycle_its_adjoint_and_its_update_are_those_of_one_process(name, shares, device):
    A, modes = SYSTEMS[name]()
    A, (matrix, rows), r = (
        sp.csr_array(A),
        shared(A, shares, device),
        random_values(A.shape[0], A.dtype),
    )
    settings = {"coarse_rows": 30, "precision": "full", "cycle": "W" if shares == "uneven" else "V"}
    alone = kg.AMG(modes, **settings).build(A, "cpu")
    ours = kg.AMG(None if modes is None else modes[rows], **settings).build(matrix)
    assert ours.device.startswith(device)
    assert (ours.levels, ours.operator_complexity) == (alone.levels, alone.operator_complexity)
    assert_close(whole(ours @ r[rows]), alone @ r, 1e-8)
    assert_close(whole(ours.rmatvec(r[rows])), alone.rmatvec(r), 1e-8)
    new = sp.csr_array(A + sp.diags_array(A.diagonal() * np.linspace(0, 0.01, len(r))))
    alone.update(new)
    ours.update(new[rows])
    assert_close(whole(ours @ r[rows]), alone @ r, 1e-8)


@pytest.mark.parametrize("name", ["3-D", "flow", "solid"])
def test_the_default_takes_the_steps_of_one_process(name, dtype, device):
    A, modes = SYSTEMS[name]()
    A, b = A.astype(dtype), random_values(A.shape[0], dtype)
    (matrix, rows), method = shared(A, device=device), kg.BiCGStab if name == "flow" else kg.CG
    rtol = 1e-8 if np.finfo(dtype).bits == 64 else 1e-2
    alone = method(A, preconditioner=kg.AMG(modes), rtol=rtol, device=device).solve(b)
    own = kg.AMG(None if modes is None else modes[rows])
    result = method(matrix, preconditioner=own, rtol=rtol).solve(on(device, b[rows]))
    assert residual(A, whole(result.x), b) <= rtol
    assert abs(result.iterations - alone.iterations) <= 1
    assert (result.method, result.notes) == (alone.method, alone.notes)


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("centre", [None, [0, 1, 2]])
def test_modes_that_each_rank_makes_of_its_own_nodes(centre, shares, device):
    (matrix, rows), b = shared(SOLID, shares, device, unit=3), np.ones(SOLID.shape[0])
    own = kg.rigid_body_modes(NODES[rows.start // 3 : rows.stop // 3], centre=centre)
    ours, alone = kg.AMG(own, coarse_rows=30), kg.AMG(MODES, coarse_rows=30)
    assert_close(whole(ours.build(matrix) @ b[rows]), alone.build(SOLID, "cpu") @ b, 1e-2)


def test_a_null_space(device):
    A, b = gallery.neumann((40, 40)), random_values(1600, "float64")
    (matrix, rows), b = shared(A, "one empty", device), b - b.mean()
    settings = {"preconditioner": kg.AMG(coarse_rows=30), "nullspace": "constant"}
    result, alone = kg.CG(matrix, **settings).solve(b[rows]), kg.CG(A, **settings).solve(b)
    assert abs(result.iterations - alone.iterations) <= 1
    assert_close(whole(result.x), alone.x, 1e-6)


def test_a_refused_update_leaves_the_hierarchy_and_a_copy_is_its_own(device):
    A, b = sp.csr_array(gallery.poisson((30, 30))), np.ones(900)
    (matrix, rows), broken = shared(A, device=device), A.copy()
    solver = kg.CG(matrix, preconditioner=kg.AMG(coarse_rows=30))
    twin, before = copy.copy(solver), solver.solve(b[rows])
    broken[899, 899] = 0
    with raised_everywhere(kg.ZeroPivotError, "row 899"):
        solver.update(broken[rows])
    twin.update(2 * A[rows])
    assert np.array_equal(solver.solve(b[rows]).x, before.x)
    assert_close(whole(2 * twin.solve(b[rows]).x), whole(before.x), 1e-7)


def test_a_bad_pivot_in_a_node_that_changes_ranks_keeps_its_row(device):
    broken = sp.lil_array(SOLID)
    broken[(row := SOLID.shape[0] - 4), row] = 0
    matrix, rows = shared(broken, device=device)
    with raised_everywhere(kg.ZeroPivotError, f"row {row}") as caught:
        kg.AMG(MODES[rows], 3).build(matrix)
    assert caught.value.row == row


@several_ranks
def test_per_rank_and_options_that_differ_keep_to_the_diagonal_blocks(device):
    (matrix, rows), b = shared(gallery.poisson((60, 60)), device=device), np.ones(3600)
    steps = kg.CG(matrix, preconditioner=kg.AMG()).solve(b[rows]).iterations
    for options in (kg.AMG(per_rank=True), kg.AMG(coarse_rows=500 + RANK)):
        result = kg.CG(matrix, preconditioner=options).solve(b[rows])
        assert result.iterations > 1.3 * steps
        assert any("diagonal block" in note for note in result.notes)


def test_memory_follows_the_share_of_the_rows():
    def peak(comm):
        A, own = gallery.poisson((24 * comm.size, 24, 24)), 24**3
        rows = sp.csr_array(A)[comm.rank * own : (comm.rank + 1) * own]
        del A
        tracemalloc.start()
        solver = kg.CG(DistributedMatrix(rows, comm), preconditioner=kg.AMG(coarse_rows=50))
        assert is_the_same_everywhere(solver.solve(np.ones(own)).converged)
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return max(WORLD.allgather(held))

    pairs = WORLD.Split(RANK // 2)
    peak(WORLD)  # loads the kernels
    assert peak(WORLD) < 1.2 * peak(pairs)
    pairs.Free()
