"""Each part of algebraic multigrid against its definition."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial.chebyshev import Chebyshev
from scipy.sparse.csgraph import connected_components

import krylovgpu as kg
from krylovgpu import backends, gallery
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.preconditioners.amg import smoothers
from krylovgpu.preconditioners.amg.coarsening import SmoothedAggregation
from krylovgpu.preconditioners.amg.finest import ByBlocks, Finest
from krylovgpu.preconditioners.amg.hierarchy import Hierarchy
from tests.backends.test_sparse_products import to_scipy
from tests.support import assert_close, host, random_values, twisted


def levels_of(A, device, modes=None, block=1, hermitian=True):
    """For each level its matrices, weights and aggregates, on the host; and the scaling of A."""
    backend = backends.get(device)
    with backend.active():
        csr = StoredMatrix("A", A).to_csr(backend)
        modes = None if modes is None else backend.adopt(modes)
        finest = (
            ByBlocks(backend, csr, modes, block, hermitian) if block > 1 else Finest(backend, modes)
        )
        hierarchy = Hierarchy(finest, SmoothedAggregation(0.3, hermitian, 30), hermitian, 30)
        operators = hierarchy.operators(csr)
        levels = [
            {
                role: to_scipy(m.stored(backend, m.csr.dtype).to_csr())
                for role, m in matrices.items()
            }
            for matrices in operators.matrices
        ]
        for level, step, weights in zip(levels, hierarchy._steps, operators.weights, strict=False):
            level["aggregates"] = host(step.transfer._aggregates.of_nodes)
            size = len(weights) if weights.ndim == 2 else 1
            level["weights"] = sp.block_diag(host(weights).T.reshape(-1, size, size)).toarray()
        return levels, host(operators.scaling.scales) * float(operators.scaling.factors[0])


SYSTEMS = {
    "diffusion": lambda: (gallery.diffusion((30, 25)), {}),
    "jumps": lambda: (gallery.jumps((9, 9, 9), contrast=1e3, width=3), {}),
    "convection": lambda: (gallery.convection(9, peclet=5), {"hermitian": False}),
    "complex": lambda: (gallery.helmholtz((25, 25), 40), {"hermitian": False}),
    "twisted": lambda: (lambda A, mode: (A, {"modes": mode[:, None]}))(*twisted((25, 25))),
    "coupled flow": lambda: (
        sp.kron(gallery.convection(8, peclet=5), [[2, 0.5], [-0.3, 1]], "csr"),
        {"modes": np.tile(np.eye(2), (512, 1)), "block": 2, "hermitian": False},
    ),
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
        assert abs(np.linalg.eigvals(level["weights"] @ expected)).max() <= 1 + 1e-12
        if settings.get("hermitian", True):
            assert_close(level["R"].toarray(), level["P"].conj().T.toarray(), 1e-15)
        expected = level["R"] @ expected @ level["P"]
    assert_close(expected @ levels[-1]["inverse"].toarray() @ expected, expected, 1e-9)


@pytest.mark.parametrize("name", ["diffusion", "jumps", "twisted", "elasticity"])
def test_prolongator_reproduces_the_smoothed_modes(name, device):
    A, settings = SYSTEMS[name]()
    (level, *_), scales = levels_of(A, device, **settings)
    modes = settings.get("modes", np.ones((A.shape[0], 1))) / scales[:, None]
    smoothed = modes - 1.5 * level["weights"] @ (level["A"] @ modes)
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
            sweep = sp.csr_array(identity - level["weights"] @ matrix / root)
            error = sweep @ error @ sweep
        inverse = np.linalg.solve(matrix.T, (identity - error).T).T
    options = {"smoother": smoother, "sweeps": sweeps, "coarse_rows": 30}
    r = random_values(A.shape[0], A.dtype)
    for precision, tolerance in [("full", 1e-10), ("single", 1e-5)]:
        M = kg.AMG(precision=precision, **options).build(A, device)
        assert_close(M @ r, scales * (inverse @ (scales * r)), tolerance)


@pytest.mark.parametrize("name", ["diffusion", "convection", "elasticity"])
def test_w_cycle_has_the_error_propagator_of_its_definition(name, device):
    A, settings = SYSTEMS[name]()
    levels, scales = levels_of(A, device, **settings)
    hermitian = settings.get("hermitian", True)
    step, factor = (1.75, 4 / 3) if hermitian else (1.5, 1)
    inverse = levels[-1]["inverse"].toarray()
    for depth, level in list(enumerate(levels))[-2::-1]:
        matrix, identity = level["A"].toarray(), np.eye(len(level["weights"]))
        sweep = identity - step * level["weights"] @ matrix
        error = sweep @ (identity - level["P"] @ inverse @ level["R"] @ matrix) @ sweep
        if depth:
            error = np.linalg.matrix_power(identity - factor * (identity - error), 2)
        inverse = (identity - error) @ np.linalg.pinv(matrix)
    options = {"cycle": "W", "sweeps": 1, "coarse_rows": 30, "precision": "full"}
    M, r = (
        kg.AMG(settings.get("modes"), **options).build(A, device),
        random_values(len(scales), A.dtype),
    )
    assert_close(M @ r, scales * (inverse @ (scales * r)), 1e-9)


def test_block_weights_come_close_to_the_spectrum(device):
    A, settings = SYSTEMS["elasticity"]()
    for level in levels_of(A, device, **settings)[0][:-1]:
        assert 0.88 < abs(np.linalg.eigvals(level["weights"] @ level["A"].toarray())).max() < 0.95
