"""Solvers, built preconditioners and plans pickle and copy into independent, working objects."""

import copy
import multiprocessing
import pickle
from operator import methodcaller

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import krylovgpu as kg
from tests.support import PRECONDITIONERS, assert_close, dominant, host, on, random_values

A = dominant(60, "float64", hermitian=True)
B = random_values(60, "float64")
X = np.linalg.solve(A.toarray(), B)


@pytest.fixture(params=["pickle", "copy", "deepcopy"])
def duplicate(request):
    return getattr(copy, request.param, lambda thing: pickle.loads(pickle.dumps(thing)))


def assert_independent_twins(original, duplicate, use):
    """The original has been updated, and is updated again after it is copied."""
    original.update(2 * A)
    before, twin = host(use(original)), duplicate(original)
    assert (type(twin), twin.device, twin.dtype) == (
        type(original),
        original.device,
        original.dtype,
    )
    assert_close(use(twin), before, 1e-6)
    twin.update(4 * A)
    assert_close(use(twin), before / 2, 1e-6)
    assert host(use(original)).tobytes() == before.tobytes()
    twin = duplicate(original)
    original.update(A)
    assert_close(use(twin), before, 1e-6)


def test_solvers(preconditioner, duplicate, device):
    solver = kg.BiCGStab(on(device, A), preconditioner=preconditioner)
    assert_independent_twins(solver, duplicate, lambda each: each.solve(B).x)


@pytest.mark.parametrize("name", [name for name, M in PRECONDITIONERS.items() if M])
def test_built_preconditioners(name, duplicate, device):
    assert_independent_twins(PRECONDITIONERS[name].build(A, device), duplicate, lambda M: M @ B)


def test_plans(duplicate, device):
    plan = kg.TriangularPlan(A, lower=False, transpose="T", device=device)
    assert_independent_twins(plan, duplicate, lambda each: each.solve(B))
    assert duplicate(plan).levels == plan.levels


def test_every_option_is_kept(method, duplicate, device):
    N = kg.gallery.neumann((9, 9))
    options = {"rtol": 1e-3, "maxiter": 77, "norm": "scaled", "dtype": "float32", "check": False}
    options |= {"restart": 7} if method is kg.GMRES else {}
    solver = method(N, nullspace="constant", preconditioner=kg.Jacobi(), device=device, **options)
    b = (N @ random_values(81, "float64")).astype("f4")
    theirs, ours = duplicate(solver).solve(b), solver.solve(b)
    assert (theirs.method, theirs.iterations) == (ours.method, ours.iterations)
    assert theirs.x.dtype == np.float32
    assert_close(theirs.x, ours.x, 1e-5)


def test_stored_zeros_blocks_and_the_library_of_the_factors_are_kept(duplicate, device):
    blocks = sp.bsr_array(A, blocksize=(4, 4))
    for make in (
        kg.BlockILU0().build,
        lambda A, device: kg.GMRES(A, preconditioner=kg.BlockILU0(), device=device),
    ):
        twin = duplicate(make(blocks, device))
        assert "block_size=4" in repr(twin)
        full = sp.bsr_array((blocks.data + 1e-3, blocks.indices, blocks.indptr), A.shape)
        twin.update(full)
    M = kg.ILU0().build(A, device)
    assert type(duplicate(M).L) is type(M.L)


@pytest.mark.parametrize("kind", ["built", "parts", "solver", "plan", "inner"])
def test_what_a_solver_has_borrowed_is_copied_with_it(kind, duplicate, device):
    owner = {"solver": kg.CG, "plan": kg.TriangularPlan}.get(kind, kg.IC0().build)(A, device=device)
    M = {
        "parts": lambda: kg.BlockDiagonal([owner]),
        "inner": lambda: kg.Krylov("cg", owner, maxiter=2),
    }
    solver = kg.GMRES(A, preconditioner=M.get(kind, lambda: owner)())
    twin, before = duplicate(solver), solver.solve(B)
    owner.update(A + sp.diags_array(np.arange(60.0) ** 2))
    assert twin.solve(B).iterations == before.iterations != solver.solve(B).iterations


def test_users_own_operators_and_matrices(duplicate):
    inverse = np.linalg.inv(A.toarray())
    for M in (inverse.copy(), aslinearoperator(inverse.copy()), inverse.copy().dot):
        result = duplicate(kg.CG(aslinearoperator(A), preconditioner=M)).solve(B)
        assert result.iterations == 1
        assert_close(result.x, X, 1e-9)


def test_another_process_solves_with_it(device):
    solvers = [
        kg.CG(A, preconditioner=kg.Jacobi(), device=device),
        kg.TriangularPlan(A, device=device),
    ]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result, y = pool.map(methodcaller("solve", B), solvers)
    assert_close(result.x, X, 1e-6)
    assert_close(sp.tril(A) @ y, B, 1e-12)
