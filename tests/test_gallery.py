import itertools
import runpy
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp

from krylovgpu import InputError, gallery

SHAPES = [(1,), (5,), (3, 4), (1, 3), (4, 1, 2), (2, 3, 2, 2)]
SMALL = {"cloud": 50, "convection": 3, "diffusion": (3, 4), "helmholtz": 4, "poisson": (3, 4)}


@pytest.mark.parametrize("name", gallery.__all__)
def test_results_are_canonical_and_leave_global_random_state_alone(name):
    before = repr(np.random.get_state())  # noqa: NPY002
    A = getattr(gallery, name)(SMALL[name])
    assert repr(np.random.get_state()) == before  # noqa: NPY002
    assert isinstance(A, sp.csr_array)
    assert A.dtype == (np.complex128 if name == "helmholtz" else np.float64)
    assert A.indices.dtype == A.indptr.dtype == np.int32
    assert sp.csr_array((A.data, A.indices, A.indptr)).has_canonical_format
    assert A.data.all()


def along_axis(line, axis, shape):
    return reduce(np.kron, [line if a == axis else np.eye(m) for a, m in enumerate(shape)])


@pytest.mark.parametrize("shape", SHAPES)
def test_poisson_is_a_sum_of_second_differences(shape):
    expected = sum(
        along_axis(2 * np.eye(m) - np.eye(m, k=1) - np.eye(m, k=-1), axis, shape)
        for axis, m in enumerate(shape)
    )
    np.testing.assert_array_equal(gallery.poisson(shape).toarray(), expected)


def test_helmholtz_is_a_shifted_laplacian():
    shift = gallery.helmholtz((3, 4), 2 * np.pi / 3, damping=0.1) - gallery.poisson((3, 4))
    np.testing.assert_allclose(shift.toarray(), (-9 + 0.9j) * np.eye(12))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_diffusion_links_neighbours_and_the_boundary(shape, full):
    A = gallery.diffusion(shape, full).toarray()
    points = np.array(list(np.ndindex(shape)))
    apart = abs(points[:, None] - points)
    linked = (apart.max(axis=2) if full else apart.sum(axis=2)) == 1
    neighbours = 3 ** len(shape) - 1 if full else 2 * len(shape)
    np.testing.assert_array_equal(A, A.T)
    np.testing.assert_array_equal(A != 0, linked | np.eye(len(A), dtype=bool))
    assert (abs(A[linked] + 1) <= 0.5).all()
    np.testing.assert_allclose(A.sum(axis=1), neighbours - linked.sum(axis=1), atol=1e-12)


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


def test_the_benchmark_problems_bit_for_bit(test_data):
    reference = runpy.run_path(str(test_data / "benchmark_problems.py"))
    cases = {
        "diffusion": itertools.product([*SHAPES, (12, 11, 10)], [False, True], [0, 7]),
        "cloud": [(13,), (2000,), (500, 1, 3), (500, 30, 1)],
        "convection": itertools.product([1, 2, 3, 9], [0, 0.3, 1.0, 1e3], [0, 7]),
    }
    for name, calls in cases.items():
        for arguments in calls:
            A, B = getattr(gallery, name)(*arguments), reference[name](*arguments)
            for part in ("data", "indices", "indptr"):
                assert getattr(A, part).tobytes() == getattr(B, part).tobytes(), (name, arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        *(("poisson", (s,), "shape") for s in [(), 0, (3, -1), (2.5,), "33", None, True]),
        ("poisson", ((2000, 2000, 2000),), "limit"),
        ("diffusion", ((500, 500, 500), True), "limit"),
        ("diffusion", (8, 8), "full"),
        ("diffusion", (8, False, -1), "seed"),
        ("cloud", (12,), "k must be below n"),
        ("cloud", (50, 0), "k must"),
        ("cloud", (10**9,), "limit"),
        ("convection", ((3, 3),), "m must"),
        ("convection", (3, np.nan), "peclet"),
        ("convection", (3, -1), "peclet"),
        ("helmholtz", (3, 0), "points_per_wavelength"),
        ("helmholtz", (3, 10, 1j), "damping"),
    ],
)
def test_bad_arguments(name, arguments, cause):
    with pytest.raises(InputError, match=cause):
        getattr(gallery, name)(*arguments)
