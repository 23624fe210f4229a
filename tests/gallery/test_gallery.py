import inspect
import itertools
import runpy
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp

from krylovgpu import InputError, gallery, rigid_body_modes
from tests.support import neumann, tridiagonal

SHAPES = [(1,), (5,), (3, 4), (1, 3), (4, 1, 2), (2, 3, 2, 2)]
SMALL = {"cloud": 50, "convection": 3, "diffusion": (3, 4), "helmholtz": 4, "poisson": (3, 4)}
SMALL |= {"elasticity": (2, 3, 2), "anisotropic": (3, 4), "jumps": (9, 20), "neumann": (3, 4)}


@pytest.mark.parametrize("name", sorted(set(gallery.__all__) - {"elasticity_nodes"}))
def test_results_are_canonical_and_leave_global_random_state_alone(name):
    before = repr(np.random.get_state())  # noqa: NPY002
    A = getattr(gallery, name)(SMALL[name])
    assert repr(np.random.get_state()) == before  # noqa: NPY002
    assert isinstance(A, sp.csr_array)
    assert A.dtype == (np.complex128 if name == "helmholtz" else np.float64)
    assert A.indices.dtype == A.indptr.dtype == np.int32
    assert sp.csr_array((A.data, A.indices, A.indptr)).has_canonical_format
    assert A.data.all() or name == "elasticity"


def along_axis(line, axis, shape):
    return reduce(np.kron, [line if a == axis else np.eye(m) for a, m in enumerate(shape)])


@pytest.mark.parametrize("shape", SHAPES)
def test_poisson_is_a_sum_of_second_differences(shape):
    expected = sum(
        along_axis(2 * np.eye(m) - np.eye(m, k=1) - np.eye(m, k=-1), axis, shape)
        for axis, m in enumerate(shape)
    )
    np.testing.assert_array_equal(gallery.poisson(shape).toarray(), expected)


def test_anisotropic_and_neumann_are_sums_of_second_differences():
    shape, axes = (3, 4, 5), range(3)
    fixed = [along_axis(tridiagonal(m).toarray(), a, shape) for a, m in enumerate(shape)]
    free = [along_axis(neumann(shape[a]).toarray(), a, shape) for a in axes]
    assert (gallery.anisotropic(shape).toarray() == fixed[0] + fixed[1] + 1000 * fixed[2]).all()
    assert (gallery.neumann(shape).toarray() == sum(free)).all()


def test_jumps_conduct_like_resistors_in_series():
    A = gallery.jumps(60, contrast=100, width=4)
    resistances = -1 / A.diagonal(1)
    assert set(resistances.round(12)) == {1, 0.01, 0.505}
    assert (np.flatnonzero(resistances.round(12) == 0.505) % 4 == 3).all()
    assert np.allclose((A @ np.ones(60))[1:-1], 0)
    assert np.allclose(A.sum(axis=1)[[0, -1]], 1 / resistances[[0, -1]])


def test_rigid_motions_of_the_nodes_load_only_the_clamped_layer():
    nodes = gallery.elasticity_nodes((4, 3, 5))
    forces = gallery.elasticity((4, 3, 5)) @ rigid_body_modes(nodes)
    assert ((abs(forces).reshape(60, -1).max(axis=1) > 1e-12) == (nodes[:, 0] == 1)).all()


def test_helmholtz_is_a_shifted_laplacian():
    shift = gallery.helmholtz((3, 4), 2 * np.pi / 3, damping=0.1) - gallery.poisson((3, 4))
    np.testing.assert_allclose(shift.toarray(), (-9 + 0.9j) * np.eye(12))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_diffusion_connections_neighbours_and_the_boundary(shape, full):
    A = gallery.diffusion(shape, full=full).toarray()
    points = np.array(list(np.ndindex(shape)))
    apart = abs(points[:, None] - points)
    connected = (apart.max(axis=2) if full else apart.sum(axis=2)) == 1
    neighbours = 3 ** len(shape) - 1 if full else 2 * len(shape)
    np.testing.assert_array_equal(A, A.T)
    np.testing.assert_array_equal(A != 0, connected | np.eye(len(A), dtype=bool))
    assert (abs(A[connected] + 1) <= 0.5).all()
    np.testing.assert_allclose(A.sum(axis=1), neighbours - connected.sum(axis=1), atol=1e-12)


def test_cloud_is_a_grounded_graph_laplacian():
    A = gallery.cloud(300, k=6).toarray()
    np.testing.assert_array_equal(A, A.T)
    assert (A < 0).sum(axis=1).min() >= 6
    assert set(A.sum(axis=1).round(9)) == {0, 6}
    assert np.linalg.eigvalsh(A)[0] > 1e-3


def test_convection_adds_upwind_differences():
    upwind = np.eye(4) - np.eye(4, k=-1)
    flow = sum(0.5**axis * along_axis(upwind, axis, (4, 4, 4)) for axis in range(3))
    difference = gallery.convection(4, 3.0, seed=2) - gallery.diffusion((4, 4, 4), seed=2)
    np.testing.assert_allclose(difference.toarray(), 3 * flow, atol=1e-14)


def assemble_by_elements(shape, ratio):
    """The stiffness, by Gauss quadrature in Voigt notation, and which unknowns share an element."""
    compliance = np.diag([1 + ratio] * 3 + [2 + 2 * ratio] * 3)
    compliance[:3, :3] -= ratio
    corners = np.array(list(np.ndindex(2, 2, 2)))
    element = np.zeros((24, 24))
    for point in 0.5 + (corners - 0.5) / np.sqrt(3):
        hats = np.where(corners, point, 1 - point)
        gradients = (2 * corners - 1) * hats.prod(axis=1, keepdims=True) / hats
        strain = np.zeros((6, 24))
        for row, (i, j) in enumerate([(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]):
            strain[row, i::3], strain[row, j::3] = gradients[:, j], gradients[:, i]
        element += strain.T @ np.linalg.solve(compliance, strain) / 8
    nx, ny, nz = shape
    unknowns = np.arange((nx + 1) * ny * nz * 3).reshape(nx + 1, ny, nz, 3)
    stiffness, shared = np.zeros((2, unknowns.size, unknowns.size))
    for x, y, z in np.ndindex(nx, ny - 1, nz - 1):
        own = unknowns[x : x + 2, y : y + 2, z : z + 2].ravel()
        stiffness[np.ix_(own, own)] += element
        shared[np.ix_(own, own)] = 1
    free = slice(unknowns[0].size, None)
    return stiffness[free, free], shared[free, free]


@pytest.mark.parametrize("ratio", [-0.5, 0.0, 0.3, 0.499])
@pytest.mark.parametrize("shape", [(1, 2, 2), (2, 3, 2), (3, 4, 5)])
def test_elasticity_matches_assembly_by_elements(shape, ratio):
    A = gallery.elasticity(shape, ratio)
    stiffness, shared = assemble_by_elements(shape, ratio)
    dense, pattern = A.toarray(), sp.csr_array(shared)
    np.testing.assert_allclose(dense, stiffness, rtol=1e-11, atol=1e-12)
    np.testing.assert_array_equal(A.indptr, pattern.indptr)
    np.testing.assert_array_equal(A.indices, pattern.indices)
    np.testing.assert_array_equal(dense, dense.T)
    assert np.linalg.eigvalsh(dense)[0] > 1e-3


def elastic_forces(gradient, translation=0.0, shape=(4, 5, 6)):
    """The force on each node under an affine displacement."""
    positions = np.array(list(np.ndindex(shape)), dtype=float)
    positions[:, 0] += 1
    displacements = positions @ gradient.T + translation
    return (gallery.elasticity(shape) @ displacements.ravel()).reshape(*shape, 3)


@pytest.mark.parametrize("motion", np.eye(6))
def test_only_the_clamp_resists_a_rigid_motion(motion):
    forces = elastic_forces(np.cross(np.eye(3), motion[:3]), motion[3:])
    np.testing.assert_allclose(forces[1:], 0, atol=1e-13)
    assert abs(forces[0]).max() > 0.1


def test_a_uniform_strain_loads_only_the_surface_as_hookes_law_says():
    stress = np.array([[1.0, 0.2, -0.4], [0.2, -2.0, 0.7], [-0.4, 0.7, 3.0]])
    forces = elastic_forces(1.3 * stress - 0.3 * stress.trace() * np.eye(3))
    np.testing.assert_allclose(forces[1:-1, 1:-1, 1:-1], 0, atol=1e-13)
    np.testing.assert_allclose([forces[-1, 2, 2], forces[2, -1, 2], forces[2, 2, -1]], stress)


def test_the_benchmark_problems_bit_for_bit(test_data):
    reference = runpy.run_path(str(test_data / "benchmark_problems.py"))
    cases = {
        "diffusion": itertools.product([*SHAPES, (12, 11, 10)], [False, True], [0, 7]),
        "cloud": [(13,), (2000,), (500, 1, 3), (500, 30, 1)],
        "convection": itertools.product([1, 2, 3, 9], [0, 0.3, 1.0, 1e3], [0, 7]),
    }
    for name, calls in cases.items():
        for arguments in calls:
            named = inspect.signature(reference[name]).bind(*arguments).arguments
            A, B = getattr(gallery, name)(**named), reference[name](**named)
            for part in ("data", "indices", "indptr"):
                assert getattr(A, part).tobytes() == getattr(B, part).tobytes(), (name, arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        *(("poisson", (s,), "shape") for s in [(), 0, (3, -1), (2.5,), "33", None, True]),
        ("poisson", ((2000, 2000, 2000),), "limit"),
        ("cloud", (12,), "k must be below n"),
        ("cloud", (50, 0), "k must"),
        ("cloud", (10**9,), "limit"),
        ("convection", ((3, 3),), "m must"),
        ("convection", (3, np.nan), "peclet"),
        ("convection", (3, -1), "peclet"),
        ("convection", (3, True), "peclet"),
        *(
            ("elasticity", (shape,), "shape")
            for shape in [4, (4, 4), (2, 2, 2, 2), (0, 2, 2), (3, 1, 3), (3, 3, 1), (2, 2.5, 2)]
        ),
        *(("elasticity", ((2, 2, 2), r), "poisson_ratio") for r in [-1, 0.5, np.nan, 0.3j, "0.3"]),
        ("elasticity", ((210, 210, 210),), "limit"),
        ("elasticity_nodes", ((3, 3),), "shape"),
        ("anisotropic", ((3, 3), 0), "ratio"),
        ("jumps", ((3, 3), -1), "contrast"),
        ("helmholtz", (3, 0), "points_per_wavelength"),
    ],
)
def test_bad_arguments(name, arguments, cause):
    with pytest.raises(InputError, match=cause):
        getattr(gallery, name)(*arguments)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("diffusion", {"shape": (500, 500, 500), "full": True}, "limit"),
        ("diffusion", {"shape": 8, "full": 8}, "full"),
        ("diffusion", {"shape": 8, "seed": -1}, "seed"),
        ("jumps", {"shape": 8, "width": 0}, "width"),
        ("helmholtz", {"shape": 8, "damping": 1j}, "damping"),
    ],
)
def test_bad_options(name, options, cause):
    with pytest.raises(InputError, match=cause):
        getattr(gallery, name)(**options)


def test_a_count_may_be_written_with_an_exponent():
    assert gallery.cloud(1e2).shape == (100, 100)
