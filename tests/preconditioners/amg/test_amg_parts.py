"""Each part of algebraic multigrid against its definition."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial.chebyshev import Chebyshev
from scipy.sparse.csgraph import connected_components

import krylovgpu as kg
from krylovgpu import backends, gallery
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.preconditioners.amg import galerkin, smoothers
from krylovgpu.preconditioners.amg.coarsening import SmoothedAggregation
from krylovgpu.preconditioners.amg.hierarchy import Hierarchy
from tests.backends.test_sparse_products import to_scipy
from tests.support import assert_close, host, random_values, twisted


def levels_of(A, device, modes=None, block=1, hermitian=True):
    """For each level its matrices, weights and aggregates, on the host; and the scaling of A."""
    backend = backends.get(device)
    with backend.active():
        csr = StoredMatrix("A", A).to_csr(backend)
        modes = None if modes is None else backend.adopt(modes)
        coarsening = SmoothedAggregation(block, 0.3, hermitian, 30)
        hierarchy = Hierarchy(backend, csr, modes, coarsening, hermitian, 30)
        operators = hierarchy.operators(csr)
        levels = [
            {"weights": host(weights), **{role: to_scipy(m) for role, m in matrices.items()}}
            for matrices, weights in zip(operators.matrices, operators.weights, strict=True)
        ]
        for level, step in zip(levels, hierarchy._steps, strict=False):
            level["aggregates"] = host(step.transfer._aggregates.of_rows)
        return levels, host(operators.scales * operators.largest_scale)


SYSTEMS = {
    "diffusion": lambda: (gallery.diffusion((30, 25)), {}),
    "jumps": lambda: (gallery.jumps((9, 9, 9), contrast=1e3, width=3), {}),
    "convection": lambda: (gallery.convection(9, peclet=5), {"hermitian": False}),
    "complex": lambda: (gallery.helmholtz((25, 25), 40), {"hermitian": False}),
    "twisted": lambda: (lambda A, mode: (A, {"modes": mode[:, None]}))(*twisted((25, 25))),
    "elasticity": lambda: (
        gallery.elasticity((12, 6, 5)),
        {"modes": kg.rigid_body_modes(gallery.elasticity_nodes((12, 6, 5))), "block": 3},
    ),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_coarse_matrices_are_galerkin_products_and_weights_bound_the_spectrum(name, device):
    A, settings = SYSTEMS[name]()
    levels, scales = levels_of(A, device, **settings)
    assert len(levels) >= 3
    expected = A.toarray() * np.outer(scales, scales)
    assert np.allclose(abs(expected.diagonal()), 1)
    for level in levels[:-1]:
        assert_close(level["A"].toarray(), expected, 1e-12)
        assert abs(np.linalg.eigvals(level["weights"][:, None] * expected)).max() <= 1 + 1e-12
        if settings.get("hermitian", True):
            assert (level["R"] != level["P"].conj().T).nnz == 0
        expected = level["R"] @ expected @ level["P"]
    assert_close(expected @ levels[-1]["inverse"].toarray() @ expected, expected, 1e-9)


@pytest.mark.parametrize("name", ["diffusion", "jumps", "twisted", "elasticity"])
def test_prolongator_reproduces_the_smoothed_modes(name, device):
    A, settings = SYSTEMS[name]()
    (level, *_), scales = levels_of(A, device, **settings)
    modes = settings.get("modes", np.ones((A.shape[0], 1))) / scales[:, None]
    smoothed = modes - 1.5 * level["weights"][:, None] * (level["A"] @ modes)
    P = level["P"].toarray()
    used = P.any(axis=1)
    assert used.mean() > 0.95
    assert_close(P[used] @ np.linalg.lstsq(P[used], smoothed[used])[0], smoothed[used], 1e-10)


def test_aggregates_are_connected_and_follow_the_strong_direction(device):
    aggregates = levels_of(gallery.anisotropic((40, 50)), device)[0][0]["aggregates"]
    lines = np.arange(2000) // 50
    sizes = np.bincount(aggregates)
    assert 2 <= sizes.min() <= sizes.max() <= 5
    assert len(set(zip(aggregates, lines, strict=True))) == len(sizes)
    A = gallery.cloud(3000).tocoo()
    aggregates = levels_of(A, device)[0][0]["aggregates"]
    inside = aggregates[A.row] == aggregates[A.col]
    graph = sp.coo_array((A.data[inside], (A.row[inside], A.col[inside])), A.shape)
    assert connected_components(graph)[0] == aggregates.max() + 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", SYSTEMS)
def test_both_devices_build_the_same_first_level(name):
    A, settings = SYSTEMS[name]()
    ours, theirs = (levels_of(A, device, **settings)[0][0] for device in ("cpu", "cuda"))
    assert np.array_equal(ours["aggregates"], theirs["aggregates"])
    for role in "ARP":
        assert_close(ours[role].toarray(), theirs[role].toarray(), 1e-11)


@pytest.mark.parametrize("sweeps", [1, 2, 3])
@pytest.mark.parametrize("smoother", smoothers.BY_NAME)
@pytest.mark.parametrize("name", ["diffusion", "complex"])
def test_cycle_has_the_error_propagator_of_its_definition(name, smoother, sweeps, device):
    A, settings = SYSTEMS[name]()
    levels, scales = levels_of(A, device, **settings)
    if smoother == "chebyshev":
        polynomial = Chebyshev.basis(sweeps, [1 / (1 + 6 * sweeps), 1])
        factors = polynomial.roots()
    else:
        factors = [1 / 1.5] * sweeps
    inverse = levels[-1]["inverse"].toarray()
    for level in levels[-2::-1]:
        matrix, identity = level["A"].toarray(), np.eye(len(level["weights"]))
        error = identity - level["P"] @ inverse @ level["R"] @ matrix
        for root in factors:
            sweep = sp.csr_array(identity - level["weights"][:, None] * matrix / root)
            error = sweep @ error @ sweep
        inverse = np.linalg.solve(matrix.T, (identity - error).T).T
    options = {"smoother": smoother, "sweeps": sweeps, "coarse_rows": 30}
    r = random_values(A.shape[0], A.dtype)
    for precision, tolerance in [("full", 1e-10), ("single", 1e-5)]:
        M = kg.AMG(precision=precision, **options).build(A, device)
        assert_close(M @ r, scales * (inverse @ (scales * r)), tolerance)


@pytest.mark.parametrize("shuffled", [False, True])
def test_products_in_pieces_give_the_same_cycle(shuffled, device, monkeypatch):
    A, r = gallery.diffusion((90, 40)), random_values(3600, "float64")
    if shuffled:
        order = np.random.default_rng(0).permutation(3600)
        A = A[order][:, order]
    whole = kg.AMG(precision="full").build(A, device) @ r
    monkeypatch.setattr(galerkin, "PIECE_ENTRIES", 3000)
    M = kg.AMG(precision="full").build(A, device)
    assert bool(M._operator.hierarchy._steps[0].galerkin._pieces) != shuffled
    assert_close(M @ r, whole, 1e-12)
