"""A fault on the last rank alone must raise one error on all, and leave them in step."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.backends.shared import halo
from krylovgpu.distributed import DistributedMatrix, gather_vector, scatter_matrix, scatter_vector
from tests.distributed.on_ranks.support import (
    LAST,
    RANK,
    WORLD,
    own_rows,
    raised_everywhere,
    several_ranks,
    shared,
    whole,
)
from tests.support import residual, tridiagonal

A, ROWS = tridiagonal(40, -1, 4, -1), own_rows(40)
B = np.ones(40)[ROWS]


def changed(row, column, value):
    matrix = A.tolil()
    matrix[row, column] = value
    return sp.csr_array(matrix)


@pytest.mark.parametrize("options", [kg.Jacobi(), kg.ILU0(ordering="rcm"), kg.AMG()], ids=repr)
def test_zero_pivot_has_its_global_row(options, device):
    broken, _ = shared(changed(38, 38, 0))
    for attempt in (
        lambda: kg.GMRES(broken, preconditioner=options, device=device),
        lambda: options.build(broken),
    ):
        with raised_everywhere(kg.ZeroPivotError, f"on rank {LAST}: .*row 38") as caught:
            attempt()
        assert (caught.value.row, caught.value.kind) == (38, "structural")


def test_zero_pivot_after_a_matching_has_its_global_row(device):
    singular, _ = shared(sp.block_diag([A[:38, :38], np.ones((2, 2))]))
    with raised_everywhere(kg.ZeroPivotError, f"on rank {LAST}: .*row 3[89]") as caught:
        kg.GMRES(singular, preconditioner=kg.ILU0(matching=True), device=device)
    assert caught.value.row in (38, 39)


def test_a_refused_update_changes_no_rank(device):
    solver = kg.GMRES(shared(A)[0], preconditioner=kg.Jacobi(), device=device)
    for matrix, kind, cause in [
        (changed(39, 39, 0), kg.ZeroPivotError, "row 39"),
        (changed(39, 0, 1), kg.InputError, r"A\[39, 0\] lies outside the pattern"),
        (changed(39, 37, 1), kg.InputError, r"A\[39, 37\] lies outside the pattern"),
        (changed(39, 38, np.nan), kg.InputError, r"A\[39, 38\] is nan"),
    ]:
        with raised_everywhere(kind, cause):
            solver.update(3 * matrix[ROWS])
        assert residual(A, whole(solver.solve(B).x), np.ones(40)) <= 1e-8


@pytest.mark.parametrize(("row", "column"), [(39, 38), (39, 2)])
def test_asymmetry_within_a_block_and_between_two(row, column, device):
    matrix, _ = shared(changed(row, column, -0.5))
    with raised_everywhere(kg.InputError, rf"CG needs a Hermitian.*A\[{row}, {column}\] is -0.5"):
        kg.CG(matrix, device=device)


def test_bad_vectors(device):
    solver = kg.CG(shared(A)[0], device=device)
    with raised_everywhere(kg.InputError, r"b\[39\] is nan"):
        solver.solve(np.append(np.ones(39), np.nan)[ROWS])
    with raised_everywhere(kg.InputError, f"on rank {LAST}: b has shape"):
        solver.solve(B[RANK == LAST :])
    assert solver.solve(B).converged


@several_ranks
def test_ranks_that_ask_for_different_things(device):
    matrix, _ = shared(A)
    solver, is_last = kg.CG(matrix, device=device), RANK == LAST
    for attempt, cause in [
        (lambda: solver.solve(B, rtol=1e-3 if is_last else 1e-4), "rtol"),
        (lambda: solver.solve(B, x0=B if is_last else None), "x0"),
        (lambda: solver.solve(np.column_stack([B, B]) if is_last else B), "columns"),
        (lambda: (kg.CG if is_last else kg.GMRES)(matrix), "the method"),
        (lambda: solver.update(shared(A, "one empty")[0]), "as they were"),
        (lambda: solver.update(matrix if is_last else A[ROWS]), "only some"),
    ]:
        with raised_everywhere(kg.InputError, cause):
            attempt()


def test_errors_in_the_users_own_functions(method, device):
    def fails_later(value):
        calls.append(1)
        if RANK == LAST and len(calls) > 2:
            raise KeyError("mine")
        return value

    for preconditioner, callback in [(fails_later, None), (None, fails_later)]:
        calls, solver = [], method(shared(A)[0], preconditioner=preconditioner, device=device)
        with raised_everywhere(KeyError, "mine"):
            solver.solve(B, callback=callback)


def test_nan_from_one_preconditioner_ends_the_solve_on_all(method, device):
    factor = np.nan if RANK == LAST else 1.0
    solver = method(shared(A)[0], preconditioner=lambda r: factor * r, device=device)
    with pytest.warns(kg.ConvergenceWarning):
        assert solver.solve(B).status == "non_finite"


def test_bad_rows_and_bad_helpers_arguments():
    own, is_last = A[ROWS], RANK == LAST
    beyond = own.copy()
    beyond.indices[-1] = 40
    matrix = DistributedMatrix(own)
    for attempt, cause in [
        (lambda: DistributedMatrix(None if is_last else own), "must be a SciPy or CuPy sparse"),
        (lambda: DistributedMatrix(beyond if is_last else own), "not a valid CSR matrix"),
        (lambda: DistributedMatrix(own[:, :39] if is_last else own), "has 39 columns on rank"),
        (lambda: DistributedMatrix(own, comm="world"), "comm must be"),
        (lambda: kg.CG(matrix, nullspace="constant"), "not in the null space"),
        (lambda: kg.CG(matrix, nullspace="auto"), "needs all the entries"),
        (lambda: kg.TriangularPlan(matrix), "is a DistributedMatrix"),
        (lambda: scatter_matrix(A[:30]), "square"),
        (lambda: scatter_matrix(A, counts=[1]), "add up to 40"),
        (lambda: scatter_matrix(A, counts=7), "add up to 40"),
        (lambda: scatter_vector(np.ones(39), matrix), "b has shape"),
        (lambda: scatter_vector(B, A), "must be a DistributedMatrix"),
        (lambda: gather_vector(B, root=9), "root must be at most"),
    ]:
        with raised_everywhere(kg.InputError, cause):
            attempt()


def test_an_option_that_is_invalid_on_one_rank(device):
    matrix, _ = shared(A, device=device)
    auto, built = kg.Auto(matrix), kg.AMG().build(matrix)

    def here(bad, good):
        return bad if RANK == LAST else good

    for attempt, cause in [
        (lambda: kg.GMRES(matrix, restart=here(0, 5)), "restart"),
        (lambda: kg.GMRES(matrix, flexible=here("yes", False)), "flexible"),
        (lambda: kg.CG(matrix, device=here("gpu", device)), "device"),
        (lambda: kg.Krylov("cg").build(matrix, rtol=here(-1, 0.1)), "rtol"),
        (lambda: kg.solve(matrix, B, solver=here("sg", "cg")), "solver"),
        (lambda: kg.solve(matrix, B, preconditioner=here("amd", "amg")), "preconditioner"),
        (lambda: kg.solve(matrix, B, block_size=here(0, 2)), "block_size"),
        (lambda: kg.solve(matrix, B, coordinates=np.ones((len(B), here(5, 2)))), "coordinates"),
        (lambda: kg.Auto(matrix, warm_start=here(-1, 2)), "warm_start"),
        (lambda: auto.solve(B, maxiter=here(-1, 9)), "maxiter"),
        (lambda: auto.solve(B, transpose=here("H", "T")), "transpose"),
        (lambda: auto.update(here(None, A[ROWS])), "local_rows"),
        (lambda: kg.CG(matrix, preconditioner=kg.AMG(np.ones(len(B) + here(1, 0)))), "near_null"),
        (lambda: kg.FieldSplit(np.full(len(B), here(0.5, 1))).build(matrix), r"fields\[\d+\]"),
        (lambda: built @ B[here(1, 0) :], "r has shape"),
        (lambda: scatter_matrix(A, root=here(-1, 0)), "root"),
    ]:
        with raised_everywhere(kg.InputError, f"on rank {LAST}: .*{cause}"):
            attempt()
    assert auto.solve(B).converged


@several_ranks
def test_valid_options_that_differ(device):
    matrix, is_last = shared(A, device=device)[0], RANK == LAST
    either = [kg.AMG().build(matrix), kg.Jacobi()][is_last]
    for attempt, cause in [
        (lambda: kg.GMRES(matrix, restart=5 + is_last), "its options"),
        (lambda: kg.CG(matrix, preconditioner=either), "spans the ranks"),
        (lambda: kg.solve(matrix, B, solver="cg" if is_last else None), "the method"),
        (lambda: kg.solve(matrix, B, block_size=2 if is_last else None), "hints"),
        (lambda: kg.Auto(matrix, check=is_last), "the options"),
        (lambda: scatter_matrix(A, root=RANK), "root"),
    ]:
        with raised_everywhere(kg.InputError, f"the ranks differ in .*{cause}"):
            attempt()


@pytest.mark.parametrize("calls", [0, 1, 3, 8, 20, 45])
def test_any_error_in_the_middle_of_a_set_up_or_an_update(calls, device, monkeypatch):
    big = kg.gallery.poisson((30, 30))
    (matrix, rows), options = shared(big, device=device), kg.AMG(coarse_rows=10)
    solver = kg.CG(matrix, preconditioner=options)
    parts_of = halo.parts_of

    def fails_later(*arguments):
        if RANK == LAST and next(count) == calls:
            raise OSError("one rank's own")
        return parts_of(*arguments)

    monkeypatch.setattr(halo, "parts_of", fails_later)
    for attempt in (
        lambda: kg.CG(matrix, preconditioner=options),
        lambda: solver.update(2 * big[rows]),
    ):
        count = itertools.count()
        with raised_everywhere(OSError, "one rank's own"):
            attempt()
    assert residual(big, whole(solver.solve(np.ones(900)[rows]).x), np.ones(900)) <= 1e-8


def test_use_after_the_communicator_is_freed(device):
    comm = WORLD.Dup()
    matrix = DistributedMatrix(A[ROWS], comm)
    solver, auto = kg.CG(matrix, device=device), kg.Auto(matrix, device=device)
    built = kg.AMG().build(matrix, device)
    comm.Free()
    for attempt in [
        lambda: solver.solve(B),
        lambda: solver.update(A[ROWS]),
        lambda: solver.update(matrix),
        lambda: auto.solve(B),
        lambda: built @ B,
        lambda: matrix @ B,
        lambda: kg.CG(matrix),
        lambda: kg.solve(matrix, B),
        lambda: kg.Jacobi().build(matrix),
        lambda: scatter_vector(np.ones(40), matrix),
        lambda: gather_vector(B, comm),
        lambda: DistributedMatrix(A[ROWS], comm),
    ]:
        with raised_everywhere(kg.InputError, "the communicator has been freed"):
            attempt()
    assert "40 rows" in repr(matrix)
