"""Systems that are numbered one component after another, against the same node by node."""

import numpy as np
import pytest
import scipy.sparse as sp
import skfem
from skfem.helpers import ddot, sym_grad
from skfem.models import general

import krylovgpu as kg
from krylovgpu import gallery
from tests.auto.support import by_components
from tests.preconditioners.coupled.systems import reservoir, square, steps
from tests.support import assert_close, random_values

SHAPE = (9, 6, 6)


def modes(interleaved):
    return kg.rigid_body_modes(gallery.elasticity_nodes(SHAPE), interleaved=interleaved)


@pytest.mark.parametrize(
    ("make", "size", "usual", "apart"),
    [
        (lambda: gallery.elasticity(SHAPE), 3, kg.AMG(), kg.AMG()),
        (lambda: gallery.elasticity(SHAPE), 3, kg.AMG(modes(True)), kg.AMG(modes(False))),
        (lambda: gallery.elasticity(SHAPE), 3, kg.AMG(), kg.AMG(block_size=3, interleaved=False)),
        (lambda: reservoir(30), 2, kg.CPR(), kg.CPR()),
    ],
)
def test_it_is_the_same_operator(make, size, usual, apart, device):
    A = make()
    (permuted, order), r = by_components(A, size), random_values(A.shape[0], "float64")
    first, second = usual.build(A, device), apart.build(permuted, device)
    assert getattr(first, "levels", 0) == getattr(second, "levels", 0)
    for factor in (1, 2):
        assert_close(second @ r[order], (first @ r)[order] / factor, 1e-5)
        assert_close(second.rmatvec(r[order]), first.rmatvec(r)[order] / factor, 1e-5)
        second.update(2 * permuted)
    assert steps(kg.GMRES, permuted, apart, device) < 60


def test_faults_are_named_in_the_users_numbering(device):
    A = by_components(gallery.elasticity(SHAPE), 3)[0]
    A[5, 5] = 0
    with pytest.raises(kg.ZeroPivotError, match="row 5 "):
        kg.AMG(block_size=3, interleaved=False).build(A, device)
    with pytest.raises(kg.InputError, match="needs block_size"):
        kg.AMG(interleaved=False).build(gallery.poisson((30, 30)), device)
    with pytest.raises(kg.InputError, match="interleaved"):
        kg.CPR(interleaved="no")


@pytest.mark.parametrize("numbering", ["by nodes", "by components", "shuffled"])
def test_field_split_takes_a_symmetric_gradient_in_any_numbering(numbering, device):
    u = skfem.Basis(square(32), skfem.ElementVector(skfem.ElementTriP2()))
    free = u.complement_dofs(u.get_dofs())
    free = {
        "by nodes": free,
        "by components": free.reshape(-1, 2).T.ravel(),
        "shuffled": np.random.default_rng(0).permutation(free),
    }[numbering]
    F = skfem.BilinearForm(lambda u, v, _: 2 * ddot(sym_grad(u), sym_grad(v))).assemble(u)
    B = general.divergence.assemble(u, u.with_element(skfem.ElementTriP1()))[:, free]
    A = sp.block_array([[F[free][:, free], B.T], [B, None]], format="csr")
    assert steps(kg.GMRES, A, kg.FieldSplit(), device) < 45
