"""Coupled preconditioners and complete factors, which span the ranks as multigrid does."""

import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu.distributed import DistributedMatrix
from tests.distributed.on_ranks.support import SHARES, raised_everywhere, shared, whole
from tests.preconditioners.coupled import systems
from tests.support import assert_close, random_values, residual

SADDLES = {
    "stokes": lambda: systems.flow(12),
    "stabilised": lambda: systems.flow(24, "TriP1"),
    "oseen": lambda: systems.flow(12, reynolds=60),
    "unsteady": lambda: systems.flow(12, inertia=300),
    "darcy": lambda: systems.darcy(18),
}


def assert_as_alone(method, A, options, shares, device, own_options=None, slack=1.1):
    """The same steps, also transposed and after an update."""
    (matrix, rows), b = shared(A, shares, device), A @ random_values(A.shape[0], A.dtype)
    alone = method(A, preconditioner=options, device=device)
    ours = method(matrix, preconditioner=own_options(rows) if own_options else options)
    for factor, transpose in [(1, "N"), (1, "C"), (3, "N")]:
        if factor != 1:
            ours.update(factor * A[rows])
            alone.update(factor * A)
        result, expected = (
            ours.solve(b[rows], transpose=transpose),
            alone.solve(b, transpose=transpose),
        )
        assert (
            residual(factor * (A if transpose == "N" else A.conj().T), whole(result.x), b) <= 1e-8
        )
        assert result.iterations <= slack * expected.iterations + 2


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize("name", SADDLES)
def test_field_split_finds_the_fields_though_some_ranks_lack_one(name, shares, device):
    method = kg.MINRES if shares == "uneven" and name != "oseen" else kg.GMRES
    assert_as_alone(method, SADDLES[name]().matrix(), kg.FieldSplit(), shares, device)


@pytest.mark.parametrize("as_distributed", [False, True])
def test_labels_and_a_mass_matrix_in_mixed_order(as_distributed, device):
    saddle = systems.flow(12)
    order = np.random.default_rng(0).permutation(len(saddle.labels))
    A, labels = saddle.matrix()[order][:, order], saddle.labels[order]
    pressures = order[labels == 1] - saddle.F.shape[0]
    mass = sp.csr_array(saddle.mass)[pressures][:, pressures]

    def own(rows):
        part = mass[labels[: rows.start].sum() : labels[: rows.stop].sum()]
        return kg.FieldSplit(
            labels[rows], schur=DistributedMatrix(part) if as_distributed else part
        )

    assert_as_alone(kg.GMRES, A, kg.FieldSplit(labels, schur=mass), "one empty", device, own)


@pytest.mark.parametrize(
    "first", [kg.LU(), kg.Krylov("cg", kg.AMG(), rtol=0.1), kg.Jacobi(), kg.IC0()], ids=repr
)
def test_a_fields_own_preconditioner(first, device):
    options = kg.FieldSplit(preconditioners=[first, "auto"])
    slack = 3 if isinstance(first, kg.IC0) else 1.1  # which sees only the diagonal blocks
    method = lambda *A, **more: kg.GMRES(*A, restart=200, **more)  # noqa: E731
    assert_as_alone(method, systems.flow(6).matrix(), options, "one empty", device, slack=slack)


@pytest.mark.parametrize("shares", SHARES)
def test_cpr_with_cells_that_lie_on_two_ranks(shares, device):
    assert_as_alone(kg.GMRES, systems.reservoir(31, phases=3), kg.CPR(3), shares, device, slack=1.5)


@pytest.mark.parametrize("has_mass", [False, True])
def test_shifted_laplacian(has_mass, device):
    A, mass, _ = systems.waves(30)
    options = kg.ShiftedLaplacian(mass=mass if has_mass else None)

    def own(rows):
        return kg.ShiftedLaplacian(mass=mass[rows] if has_mass else None)

    assert_as_alone(kg.GMRES, A, options, "one empty", device, own)


def test_ams_keeps_to_the_diagonal_blocks(device):
    edges = systems.maxwell(4)

    def own(rows):
        return kg.AMS(edges.gradient[rows], edges.coordinates)

    assert_as_alone(kg.CG, edges.A, edges.options(), "one empty", device, own, slack=30)


def test_complete_factors_are_of_the_whole_matrix(device):
    A = systems.flow(4).matrix()
    (matrix, rows), b = shared(A, "one empty", device), np.ones(A.shape[0])
    factors = kg.LU().build(matrix)
    assert_close(whole(factors @ b[rows]), np.linalg.solve(A.toarray(), b), 1e-9)
    with raised_everywhere(kg.InputError, "cannot be taken out"):
        _ = factors.L
    singular = sp.block_diag([A, np.ones((2, 2))])
    with raised_everywhere(kg.ZeroPivotError, "singular") as caught:
        kg.LU().build(shared(singular, device=device)[0])
    assert caught.value.row >= A.shape[0]
