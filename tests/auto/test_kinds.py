"""Recognising the kind of a system, and the hints."""

import networkx
import numpy as np
import pytest
import scipy.sparse as sp

import krylovgpu as kg
from krylovgpu import gallery
from krylovgpu.auto import cost
from krylovgpu.auto.choice import as_python
from tests.auto.support import by_components, candidates
from tests.preconditioners.coupled import systems
from tests.support import on, random_values, residual

pytestmark = pytest.mark.usefixtures("cpu_speeds")

SOLID = (24, 16, 16)


def solved(A, device, **hints):
    """By the first candidate, and again by the choice alone."""
    A = sp.csr_array(A)
    b = random_values(A.shape[0], "float64")
    result = kg.solve(on(device, A), b, **{k: on(device, v) for k, v in hints.items()})
    assert residual(A, result.x, b) <= 1e-8
    assert len(candidates(result)) == 1
    assert result.choice.build(on(device, A)).solve(b).x.tobytes() == result.x.tobytes()
    return result


def mentions(result, word):
    return any(word in note for note in result.notes)


@pytest.mark.parametrize("interleaved", [True, False])
def test_a_solid_asks_for_its_coordinates_and_gains_by_them(interleaved, device):
    A, nodes = gallery.elasticity(SOLID), gallery.elasticity_nodes(SOLID)
    A = A if interleaved else by_components(A, 3)[0]
    plain, hinted = solved(A, device), solved(A, device, coordinates=nodes)
    assert plain.choice.preconditioner == kg.AMG(block_size=3, interleaved=interleaved)
    assert (mentions(plain, "coordinates"), mentions(hinted, "pass the")) == (True, False)
    assert hinted.iterations <= min(25, plain.iterations / 2)
    text = as_python(hinted.choice, {"coordinates": "nodes"})
    pasted = eval(text, {"kg": kg, "nodes": nodes}).build(A, device)
    assert pasted.solve(random_values(A.shape[0], "float64")).iterations == hinted.iterations


@pytest.mark.parametrize("settings", [{}, {"reynolds": 30}, {"element": "TriP1"}])
def test_saddle_points(settings, device):
    saddle = systems.flow(90 if "element" in settings else 64, **settings)
    for hints in ({}, {"fields": saddle.labels}):
        result = kg.solve(saddle.matrix(), np.ones(len(saddle.labels)), device=device, **hints)
        assert result.converged
        assert isinstance(result.choice.preconditioner, kg.FieldSplit | kg.LU)
        assert "reynolds" in settings or "FieldSplit" in result.method


@pytest.mark.parametrize(("phases", "pressure"), [(2, 0), (2, 1), (3, 2)])
@pytest.mark.parametrize("interleaved", [True, False])
def test_reservoirs(phases, pressure, interleaved, device, monkeypatch):
    A = systems.reservoir(110, phases, pressure)
    monkeypatch.setattr(cost, "MOST_HOST_ENTRIES", 0)  # on a plane, LU is about as fast
    result = solved(A if interleaved else by_components(A, phases)[0], device)
    assert result.choice.preconditioner == kg.CPR(phases, pressure, interleaved=interleaved)


def test_waves(device):
    A = gallery.helmholtz((28, 28, 28), 12, damping=0.05)
    result = kg.solve(A, random_values(A.shape[0], "float64"), device=device)
    assert (result.converged, result.choice.preconditioner) == (True, kg.ShiftedLaplacian())


def test_curl_curl_asks_for_its_gradient_and_gains_by_it(device):
    edges = systems.maxwell(13, beta=(0.1, 0.1)).inner()
    plain = kg.solve(edges.A, random_values(edges.A.shape[0], "float64"), device=device)
    hinted = solved(edges.A, device, gradient=edges.gradient, coordinates=edges.coordinates)
    assert (plain.converged, mentions(plain, "gradient")) == (True, True)
    assert "AMG" not in " ".join(candidates(plain))
    assert isinstance(hinted.choice.preconditioner, kg.AMS)
    assert hinted.iterations < 30


def test_a_network_needs_no_multigrid(device):
    graph = networkx.barabasi_albert_graph(30_000, 3, seed=0)
    A = networkx.laplacian_matrix(graph) + 1e-3 * sp.eye_array(30_000)
    assert solved(A, device).choice.preconditioner == kg.Jacobi()


def test_slow_multigrid_is_not_dropped_for_a_weaker_method(device):
    A = gallery.elasticity((24, 16, 16), poisson_ratio=0.499)
    result = solved(A, device)
    assert "AMG" in result.method
    assert result.iterations > 150
    b, limit = random_values(A.shape[0], "float64"), result.iterations + 1
    assert kg.solve(A, b, maxiter=limit, device=device).iterations <= result.iterations


def test_hints_reach_a_fixed_preconditioner(device):
    A, nodes = gallery.elasticity((8, 8, 8)), gallery.elasticity_nodes((8, 8, 8))
    solve = lambda M: kg.solve(  # noqa: E731
        A, np.ones(A.shape[0]), solver="cg", preconditioner=M, coordinates=nodes, device=device
    )
    assert "near_nullspace=<6 vectors>" in solve("amg").method
    assert mentions(solve("jacobi"), "no use for coordinates")


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"coordinates": np.zeros((35, 3))}, "35 nodes, which does not fit the 36 rows"),
        ({"coordinates": np.zeros((3, 12))}, "a node in each row"),
        ({"coordinates": np.full((12, 3), np.nan)}, "finite"),
        ({"coordinates": "nodes.txt"}, "read a file first"),
        ({"coordinates": np.zeros((12, 3)), "block_size": 2}, "shows 3 unknowns"),
        ({"block_size": 5}, "does not divide"),
        ({"block_size": 0}, "block_size must be"),
        ({"fields": (30, 6)}, "np.repeat"),
        ({"gradient": sp.eye_array(36, 9)}, "needs the nodes' coordinates"),
        ({"gradient": sp.eye_array(35, 9), "coordinates": np.zeros((9, 2))}, "gradient"),
    ],
)
def test_wrong_hints_are_named(hints, message, device):
    with pytest.raises(kg.InputError, match=message):
        kg.solve(gallery.poisson((6, 6)), np.ones(36), device=device, **hints)
