"""Small solves that between them launch every kernel, in every layout. See `sanitize.py`.

Parts run side by side, and each compiles what it launches, so keep them short. Sizes are no
multiples of 32, which leaves the last warp ragged.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import backends
from krylovgpu.backends.ranks import ALONE
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix

_METHODS = [kg.CG, kg.MINRES, kg.BiCGStab, kg.GMRES]
_SMALL = (19, 15)  # more than one block of threads
_SLICED = (145, 143)  # just enough rows for slices, and for colours by default


def _vectors(A: Any, *columns: int) -> Any:
    return np.random.default_rng(0).standard_normal((A.shape[0], *columns)).astype(A.dtype)


def _check(A: Any, x: Any, b: Any, claimed: float) -> None:
    """A run that computes nonsense proves nothing."""
    residual = np.max(np.linalg.norm(b - A @ x, axis=0) / np.linalg.norm(b, axis=0))
    if not math.isclose(residual, claimed, rel_tol=1e-3, abs_tol=1e3 * np.finfo(x.dtype).eps):
        raise RuntimeError(f"the residual is {residual}, not {claimed}")


def _steps(solver: Any, A: Any, *columns: int, count: int = 3, transpose: str = "N") -> None:
    A = {"N": A, "T": A.T, "C": A.T.conj()}[transpose]
    b = A @ _vectors(A, *columns)
    result = solver.solve(b, maxiter=count, transpose=transpose)
    if not (result.status in ("converged", "max_iterations") and result.residual < 1):
        raise RuntimeError(f"the steps led nowhere: {result}")
    _check(A, result.x, b, result.residual)


def _update_and_solve(solver: Any, A: Any) -> None:
    solver.update(A)
    _steps(solver, A)
    _steps(solver, A, 3)


def _complex(A: Any) -> Any:
    """As Hermitian as `A` is symmetric."""
    phases = sp.diags_array(np.exp(0.1j * np.sin(np.arange(A.shape[0]))))
    return sp.csr_array(phases @ A @ phases.conj())


def _connected(A: Any, tails: Any, heads: Any, weight: float) -> Any:
    connections = sp.coo_array((np.full(len(tails), weight), (tails, heads)), A.shape).tocsr()
    connections = connections + connections.T
    return sp.csr_array(A + sp.diags_array(connections.sum(axis=1)) - connections)


def _each_method(A: Any, device: str) -> None:
    for method in _METHODS:
        _steps(method(A, preconditioner=kg.Jacobi(), device=device), A)
    flexible = kg.GMRES(
        A, restart=11, flexible=True, preconditioner=kg.BlockJacobi(4), device=device
    )
    _steps(flexible, A, count=13)
    for method in _METHODS:
        _steps(method(A, preconditioner=kg.ILU0(), device=device), A)


def real_methods(device: str) -> None:
    A = kg.gallery.diffusion(_SMALL)
    _each_method(A, device)
    _steps(kg.BiCGStab(A, preconditioner=kg.BlockJacobi(4), device=device), A, 16)

    lopsided = sp.csr_array(A + 1e-20 * sp.eye_array(A.shape[0], k=-2))  # Hermitian to rounding
    _steps(kg.CG(lopsided, device=device), lopsided)

    entries = A.tocoo()
    twice = [np.tile(array, 2) for array in (entries.data / 2, entries.row, entries.col)]
    _steps(kg.CG(sp.coo_array((twice[0], twice[1:])), device=device), A)

    N = kg.gallery.neumann(_SMALL)
    _steps(kg.CG(N, preconditioner=kg.Jacobi(), nullspace="constant", device=device), N)


def complex_methods(device: str) -> None:
    A = _complex(kg.gallery.diffusion(_SMALL))
    _each_method(A, device)
    _steps(kg.CG(A, preconditioner=kg.IC0(ordering="multicolor"), device=device), A, 2)


def slices(device: str) -> None:
    A = kg.gallery.diffusion(_SLICED)
    for M in (kg.Jacobi(), kg.IC0()):
        _update_and_solve(kg.CG(A, preconditioner=M, device=device), A)
    _steps(kg.BiCGStab(A, preconditioner=kg.ILU0(precision="single"), device=device), A)


def scattered_slices(device: str) -> None:
    # Random connections leave no diagonals to share, and the far ones do not fit a 16-bit offset.
    n, rng = 33_001, np.random.default_rng(0)
    tails = np.arange(n - 300)
    A = _connected(kg.gallery.poisson(n), tails, tails + rng.integers(2, 300, len(tails)), 1.0)
    for matrix in (A, _connected(A, [0], [n - 1], 1.0).astype(np.float32)):
        _update_and_solve(kg.CG(matrix, device=device), matrix)
    _steps(kg.CG(A, preconditioner=kg.IC0(), device=device), A)


def triangles(device: str) -> None:
    A = kg.gallery.diffusion(_SMALL)
    _update_and_solve(kg.CG(A, preconditioner=kg.IC0(ordering="natural"), device=device), A)
    _steps(kg.CG(A, preconditioner=kg.Tridiagonal(), device=device), A)
    M = kg.ILU0(ordering="multicolor").build(A, device)
    M.rmatvec(M @ _vectors(A))

    # Rows that take one round of loads, and several.
    full = kg.gallery.diffusion((7, 6, 5), full=True)
    for L, method in [(full, "auto"), (full @ full, "native"), (full @ full, "auto")]:
        L = sp.tril(L, format="csr")
        plan = kg.TriangularPlan(L, transpose="T", method=method, device=device)
        for b in (_vectors(L), _vectors(L, 3)):
            _check(L.T, plan.solve(b), b, 0)


def blocks(device: str) -> None:
    A = kg.gallery.elasticity((5, 4, 5))
    colored = kg.BlockIC0(3, ordering="multicolor", precision="single")
    _update_and_solve(kg.CG(A, preconditioner=colored, device=device), A)
    _steps(kg.GMRES(A, preconditioner=kg.BlockILU0(3, ordering="natural"), device=device), A)
    _steps(kg.CG(A, preconditioner=kg.BlockIC0(3, ordering="natural"), device=device), A)
    colored_lu = kg.BlockILU0(3, ordering="multicolor")
    _steps(kg.GMRES(A, preconditioner=colored_lu, device=device), A)
    _steps(kg.GMRES(A, preconditioner=kg.BlockILU0(3, method="cusparse"), device=device), A)


def solids(device: str) -> None:
    A = kg.gallery.elasticity((9, 4, 5))
    modes = kg.rigid_body_modes(kg.gallery.elasticity_nodes((9, 4, 5)))
    _update_and_solve(kg.CG(A, preconditioner=kg.AMG(modes, coarse_rows=30), device=device), A)


def other_solids(device: str) -> None:
    A = kg.gallery.elasticity((9, 4, 5))
    _steps(kg.CG(A, preconditioner=kg.AMG(coarse_rows=30, cycle="W"), device=device), A)
    flow = sp.kron(kg.gallery.convection(7), [[2, 0.5], [-0.3, 1]], "csr")
    M = kg.AMG(np.tile(np.eye(2), (343, 1)), block_size=2, coarse_rows=30)
    _steps(kg.GMRES(flow, preconditioner=M, device=device), flow)


def multigrid(device: str) -> None:
    A = kg.gallery.diffusion(_SLICED)
    _update_and_solve(kg.CG(A, preconditioner=kg.AMG(), device=device), A)


def uneven_multigrid(device: str) -> None:
    # The hub's row is cut into segments, and fits no hash table in sparse products.
    A = kg.gallery.diffusion((37, 31))
    n = A.shape[0]
    A = _connected(A, np.zeros(n - 1, int), np.arange(1, n), 1 / n)
    _update_and_solve(kg.CG(A, preconditioner=kg.AMG(precision="full"), device=device), A)

    flow = _complex(kg.gallery.convection(7))
    M = kg.AMG(coarse_rows=100, precision="full")
    _steps(kg.GMRES(flow, preconditioner=M, device=device), flow)


def transposes(device: str) -> None:
    flow = _complex(kg.gallery.convection(7))
    for M, transpose in [(kg.ILU0(), "T"), (kg.AMG(coarse_rows=100), "C")]:
        _steps(kg.GMRES(flow, preconditioner=M, device=device), flow, transpose=transpose)

    # Slices are turned back into CSR to be transposed.
    A = kg.gallery.diffusion(_SLICED)
    A = sp.csr_array(A - 0.1 * sp.triu(A, 1))
    _steps(kg.GMRES(A, preconditioner=kg.Jacobi(), device=device), A, transpose="T")


def coupled(device: str) -> None:
    F, B = kg.gallery.diffusion((25, 23)), sp.eye_array(191, 575) - sp.eye_array(191, 575, k=3)
    A = sp.block_array([[F, B.T], [B, None]], format="csr")
    solver = kg.GMRES(A, preconditioner=kg.FieldSplit(schur="commutator"), device=device)
    _steps(solver, A, count=9)
    _steps(kg.GMRES(A, preconditioner=kg.LU(), device=device), A)


def guard(device: str) -> None:
    A = kg.gallery.diffusion(_SMALL)
    is_fixed = (np.arange(A.shape[0]) < _SMALL[1]).astype(float)
    # Penalty rows fill ‖b‖. Unit rows among far larger ones are left out of the smoother's weights.
    penalised = sp.csr_array(A + sp.diags_array(1e20 * is_fixed))
    unit_rows = sp.csr_array(sp.diags_array(is_fixed) + sp.diags_array(1e6 * (1 - is_fixed)) @ A)
    result = kg.CG(penalised, preconditioner=kg.Jacobi(), device=device).solve(1e20 * is_fixed)
    if not (result.converged and any("scaled residual" in note for note in result.notes)):
        raise RuntimeError(f"the guard did not trip, or did not recover: {result}")
    _steps(kg.GMRES(unit_rows, preconditioner=kg.AMG(coarse_rows=30), device=device), unit_rows)


def sequences(device: str) -> None:
    A = _complex(kg.gallery.diffusion(_SMALL))
    solver = kg.GMRES(A, preconditioner=kg.Jacobi(), rtol=0.5, warm_start=2, device=device)
    for k in range(4):
        solver.solve(np.cos(k * np.arange(A.shape[0])))
    parts = sp.block_diag([kg.gallery.neumann((7, 5))] * 3, "csr")
    _steps(kg.CG(parts, preconditioner=kg.Jacobi(), nullspace="auto", device=device), parts)
    kg.solve(parts, parts @ np.arange(105.0), rtol=0.5, device=device)


def batches(device: str) -> None:
    # One warp and several; then with the values, and with everything, outside shared memory.
    shapes = [(7, 5), _SMALL]
    cases = [(method, shape) for method in ("cg", "bicgstab", "gmres") for shape in shapes]
    for method, shape in [*cases, ("cg", (61, 59)), ("bicgstab", (61, 63))]:
        A = kg.gallery.diffusion(shape)
        A = _complex(A) if shape == _SMALL else A
        b = (A @ _vectors(A, 3)).T
        solver = kg.Krylov(method, kg.Jacobi(), maxiter=18, device=device)
        batch = kg.solve_batch(A, np.outer([1, 2, 0], A.data), b, solver=solver)
        if batch.status[2] != "breakdown" or not batch.residual[1] < 0.1:
            raise RuntimeError(f"the steps led nowhere: {batch}")
        _check(2 * A, batch.x[1], b[1], batch.residual[1])


def ranks(device: str) -> None:
    # One process stands for a rank with no neighbours, which holds the same election.
    for A in (kg.gallery.diffusion((37, 31)), kg.gallery.convection(7)):
        csr = StoredMatrix("A", A).to_csr(backends.get("cpu"))
        rows = CheckedMatrix(csr.with_halos(Halo.of_size(ALONE, csr.n)), "cpu")
        _steps(kg.GMRES(rows, preconditioner=kg.AMG(coarse_rows=100), device=device), A)


def graphs(device: str) -> None:
    A = kg.gallery.diffusion(_SMALL)
    for method in _METHODS:
        _steps(method(A, preconditioner=kg.Jacobi(), device=device), A)


PARTS: dict[str, Callable[[str], None]] = {
    part.__name__: part
    for part in [
        real_methods,
        complex_methods,
        slices,
        scattered_slices,
        triangles,
        blocks,
        solids,
        other_solids,
        multigrid,
        uneven_multigrid,
        transposes,
        coupled,
        guard,
        sequences,
        batches,
        ranks,
        graphs,
    ]
}
