"""Empty rows, disconnected parts, borders and cavities, with no word from the user."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import krylovgpu as kg
from krylovgpu import gallery
from tests.auto.support import shuffled
from tests.preconditioners.coupled import systems
from tests.support import assert_close, on, random_values, residual

pytestmark = pytest.mark.usefixtures("cpu_speeds")


def inconsistent(A, b, device):
    with pytest.warns(kg.ConvergenceWarning, match="least-squares"):
        result = kg.solve(on(device, sp.csr_array(A)), b)
    assert result.status == "inconsistent"
    return result


@pytest.mark.parametrize(
    "make",
    [
        lambda: gallery.poisson((150, 150)),
        lambda: -gallery.poisson((9, 9)),
        lambda: gallery.convection(6),
        lambda: shuffled(gallery.convection(6)),
    ],
)
def test_an_empty_row_costs_no_steps(make, device):
    A = make()
    b = random_values(A.shape[0] + 1, "float64")
    padded, alone = (
        sp.block_diag([A, sp.csr_array((1, 1))], "csr"),
        kg.solve(A, b[:-1], device=device),
    )
    assert_close(inconsistent(padded, b, device).x, np.append(alone.x, 0), 1e-6)
    b[-1] = 0
    result = kg.solve(padded, b, device=device)
    assert residual(padded, result.x, b) <= 1e-8
    assert result.iterations <= 1.2 * alone.iterations + 2
    assert result.choice.build(padded).solve(b).converged


@pytest.mark.parametrize("first", [gallery.neumann, gallery.poisson])
@pytest.mark.parametrize("sizes", [(8, 5), (80, 50)])
def test_a_source_in_one_part_and_a_sink_in_another(first, sizes, device):
    parts = [first((sizes[0],) * 2), gallery.neumann((sizes[1],) * 2)]
    sources = [
        np.eye(1, part.shape[0])[0] * sign for part, sign in zip(parts, (1, -1), strict=True)
    ]
    result, expected = inconsistent(sp.block_diag(parts), np.concatenate(sources), device), []
    for part, b in zip(parts, sources, strict=True):
        if abs(part.sum()) > 1e-9:
            expected.append(spsolve(part, b))
        else:
            x = np.append(0, spsolve(part[1:, 1:], (b - b.mean())[1:]))
            expected.append(x - x.mean())
    assert_close(result.x, np.concatenate(expected), 1e-5)
    assert any("disconnected component" in note for note in result.notes)


@pytest.mark.parametrize("corner", [None, [[1.0]], [[-1e-6]]])
def test_a_dense_border(corner, device):
    ones = np.ones((22_500, 1))
    A = sp.block_array([[gallery.neumann((150, 150)), ones], [ones.T, corner]], format="csr")
    b = random_values(22_501, "float64")
    result = kg.solve(A, b, device=device)
    assert residual(A, result.x, b) <= 1e-8
    assert ("FieldSplit" in result.method, result.iterations < 30) == (True, True)


@pytest.mark.parametrize("m", [6, 45])
def test_a_closed_cavity(m, device):
    saddle = systems.flow(m, closed=True)
    A, x = saddle.matrix(), random_values(len(saddle.labels), "float64")
    x[saddle.labels == 1] -= x[saddle.labels == 1].mean()
    assert_close(kg.solve(A, A @ x, rtol=1e-11, device=device).x, x, 1e-6)
    assert inconsistent(A, A @ x + saddle.labels, device).iterations < 100
