import os
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from krylovgpu.backends.cpu.threads import thread_count
from krylovgpu.distributed import DistributedMatrix, gather_vector, scatter_matrix, scatter_vector
from krylovgpu.distributed.communicator import query_is_trusted
from tests.distributed.on_ranks.support import (
    LAST,
    RANK,
    SHARES,
    WORLD,
    is_the_same_everywhere,
    own_rows,
    shared,
    whole,
)
from tests.support import (
    PRECONDITIONERS,
    assert_close,
    dominant,
    on,
    random_values,
    residual,
    solve_quietly,
    system_for,
    tridiagonal,
)


@pytest.mark.parametrize("shares", SHARES)
def test_jacobi_takes_the_steps_of_one_process(shares, method, device):
    is_hermitian = method in (kg.CG, kg.MINRES)
    A = gallery.diffusion((13, 11, 9)) if is_hermitian else gallery.convection(10)
    b = random_values(A.shape[0], "float64")
    matrix, rows = shared(A, shares, device)
    result = method(matrix, preconditioner=kg.Jacobi()).solve(on(device, b[rows]))
    alone = method(A, preconditioner=kg.Jacobi()).solve(b)
    assert abs(result.iterations - alone.iterations) <= 2
    assert result.device.startswith(device)
    assert type(result.x) is type(on(device, b))
    assert result.residual == pytest.approx(residual(A, whole(result.x), b), rel=1e-4)
    assert result.residual <= 1e-8
    assert_close(whole(result.x), alone.x, 1e-6)
    assert result.history[:9] == pytest.approx(alone.history[:9])
    assert is_the_same_everywhere((result.status, result.history.tolist()))


@pytest.mark.parametrize("name", [name for name in PRECONDITIONERS if name != "lu"])
@pytest.mark.parametrize("shares", SHARES)
def test_preconditioners_that_work_on_the_diagonal_blocks(name, shares, device):
    # Each share of this many rows is even, as the block forms need.
    n = 2 * sum(SHARES[shares][: WORLD.size]) * 12 if LAST else 120
    (A, b), options = system_for(kg.CG, None, "float64", n), PRECONDITIONERS[name]
    options = replace(options, per_rank=True) if name == "amg" else options
    matrix, rows = shared(A, shares)
    parts = [slice(*ends) for ends in WORLD.allgather((rows.start, rows.stop))]
    blocks = options and kg.BlockDiagonal([options.build(A[k, k], device) for k in parts])
    method = kg.CG if shares == "uneven" else kg.GMRES
    solver = method(matrix, preconditioner=options, device=device)
    result, alone = solver.solve(b[rows]), method(A, preconditioner=blocks).solve(b)
    assert residual(A, whole(result.x), b) <= 1e-8
    assert abs(result.iterations - alone.iterations) <= 1
    solver.update(2 * A[rows])
    assert residual(2 * A, whole(solver.solve(b[rows]).x), b) <= 1e-8


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_other_value_types_blocks_and_guesses(method, dtype, device):
    A, _ = system_for(method, None, dtype, n=90)
    (matrix, rows), B = shared(A, "one empty"), random_values((90, 2), dtype)
    solver = method(matrix, preconditioner=kg.Jacobi(), device=device)
    result = solver.solve(B[rows], x0=B[rows])
    assert (result.x.dtype, result.x.shape, solver.shape) == (dtype, B[rows].shape, (90, 90))
    for column, b in zip(result.columns, B.T, strict=True):
        assert column.residual == pytest.approx(residual(A, whole(column.x), b), rel=1e-3)
        assert column.converged


def test_a_complex_b_on_one_rank_promotes_all(device):
    A, b = dominant(50, "float64", hermitian=True), np.ones(50, complex)
    matrix, rows = shared(A)
    b[-1] = 1j
    result = kg.CG(matrix, device=device).solve(b[rows] if RANK == LAST else b[rows].real)
    assert residual(A, whole(result.x), b) <= 1e-8


def test_update_takes_a_part_of_the_pattern(device):
    A, b = dominant(60, "float64", hermitian=False), np.ones(60)
    matrix, rows = shared(A)
    solver = kg.BiCGStab(matrix, preconditioner=kg.ILU0(ordering="rcm"), device=device)
    for new in (sp.csr_array(sp.triu(A)), A, sp.diags_array(A.diagonal())):
        solver.update(shared(new)[0])
        assert residual(new, whole(solver.solve(b[rows]).x), b) <= 1e-8


def test_built_preconditioners_may_differ_from_rank_to_rank(device):
    A, b = gallery.poisson((12, 12)), np.ones(144)
    matrix, rows = shared(A)
    options = [kg.Jacobi(), kg.AMG(coarse_rows=4), kg.IC0(), kg.Jacobi()][RANK]
    for M in (options.build(matrix, device), options.build(matrix.diagonal_block(), device)):
        for method in (kg.CG, kg.GMRES):
            assert residual(A, whole(method(matrix, preconditioner=M).solve(b[rows]).x), b) <= 1e-8


@pytest.mark.skipif(LAST == 0, reason="one rank saves no sums")
@pytest.mark.parametrize("options", [kg.Jacobi(), kg.IC0()], ids=repr)
def test_collective_sums_in_a_step(options, method, monkeypatch):
    matrix, rows = shared(gallery.poisson((30, 30)))
    solver, total, calls, counts = (
        method(matrix, preconditioner=options),
        matrix._ranks.total,
        [],
        [],
    )
    monkeypatch.setattr(matrix._ranks, "total", lambda *sums: (calls.append(1), total(*sums)))
    for steps in (3, 4):
        calls.clear()
        solve_quietly(solver, np.ones(900)[rows], maxiter=steps)
        counts.append(len(calls))
    assert counts[1] - counts[0] == (3 if method is kg.BiCGStab else 2)


def test_null_space(method, device):
    A, b = gallery.neumann((9, 8)), random_values(72, "float64") + 1
    matrix, rows = shared(A, "one empty")
    solver = method(matrix, preconditioner=kg.BlockJacobi(2), nullspace="constant", device=device)
    look = (lambda step: step.x is None) if RANK == LAST else None
    result = solve_quietly(solver, b[rows], callback=look)
    assert result.status == "inconsistent"
    assert_close(whole(result.x), np.linalg.pinv(A.toarray(), rtol=1e-10) @ b, 1e-6)


def test_a_callback_on_one_rank_stops_all(device):
    matrix, rows = shared(tridiagonal(80))
    stop = (lambda step: step.iteration == 3) if RANK == LAST else None
    result = kg.CG(matrix, device=device).solve(np.ones(80)[rows], callback=stop)
    assert (result.status, result.iterations) == ("stopped", 3)


def test_more_ranks_than_rows_and_a_zero_b(method, device):
    matrix, rows = shared(sp.csr_array([[2.0]]))
    solver = method(matrix, preconditioner=kg.IC0(), device=device)
    assert whole(solver.solve(np.array([4.0])[rows]).x) == pytest.approx([2])
    assert solver.solve(np.zeros(1)[rows]).iterations == 0


@pytest.mark.parametrize("counts", [None, "given"])
def test_scatter_multiply_and_gather(counts):
    A, X = dominant(41, "complex128", hermitian=False), random_values((41, 2), "float64")
    counts = counts and [0] * LAST + [41]
    matrix = scatter_matrix(A.tocoo() if RANK == LAST else None, root=LAST, counts=counts)
    assert (matrix.shape, matrix.nnz, matrix.dtype) == (A.shape, A.nnz, A.dtype)
    assert (
        len(matrix.rows) == counts[RANK] if counts else abs(len(matrix.rows) - 41 / WORLD.size) < 6
    )
    x = scatter_vector(X if RANK == 0 else None, matrix)
    assert np.array_equal(x, X[matrix.rows])
    product = gather_vector(matrix @ x)
    assert np.allclose(product, A @ X) if RANK == 0 else product is None
    assert f"on {WORLD.size} ranks" in repr(matrix)


def test_noncanonical_rows_on_a_communicator_of_the_users():
    A, half = tridiagonal(30, -1, 3, -1), WORLD.Split(RANK % 2)
    rows = slice(30 * half.rank // half.size, 30 * (half.rank + 1) // half.size)
    own = A[rows]
    twice = (np.repeat(own.data / 2, 2), np.repeat(own.indices, 2).astype("i8"), 2 * own.indptr)
    given = sp.csr_array(twice, own.shape)
    x = kg.CG(DistributedMatrix(given, half)).solve(np.ones(30)[rows]).x
    assert given.nnz == 2 * own.nnz
    assert residual(A, np.concatenate(half.allgather(x)), np.ones(30)) <= 1e-8
    half.Free()


def test_memory_follows_the_share_of_the_rows():
    def peak(n):
        rows = (
            slice(n - 1000, n)
            if RANK == LAST
            else slice(*(np.array([RANK, RANK + 1]) * (n - 1000) // LAST))
        )
        own = tridiagonal(n, -1, 4, -1)[rows]
        tracemalloc.start()
        kg.CG(DistributedMatrix(own), preconditioner=kg.Jacobi()).solve(np.ones(own.shape[0]))
        bytes_held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_held

    n = 400_000 if LAST else 1000
    peak(n)
    assert peak(n) < n or RANK != LAST or LAST == 0  # less than a byte for each global row


def test_ranks_share_out_the_cores():
    DistributedMatrix(tridiagonal(9)[own_rows(9)])
    cores = set().union(*WORLD.allgather(os.sched_getaffinity(0)))
    assert sum(WORLD.allgather(thread_count())) <= max(len(cores), WORLD.size)


def test_a_gpu_is_chosen_by_the_rank_on_the_node_and_not_in_the_communicator():
    for comm in (WORLD.Split(RANK), WORLD.Split(0, -RANK), WORLD.Split(RANK % 2)):
        own = tridiagonal(comm.size)[[comm.rank]]
        assert DistributedMatrix(own, comm)._ranks.rank_on_node == RANK
        comm.Free()


def test_only_a_library_that_asks_at_run_time_is_believed_to_be_cuda_aware():
    assert not query_is_trusted("Open MPI", (4, 1, 6))
    assert not query_is_trusted("Another MPI", (9, 0, 0))
    assert query_is_trusted("Open MPI", (5, 0, 0))
    assert query_is_trusted("MPICH", (4, 2, 3))
