"""Each composition against the dense matrix that defines it."""

import numpy as np
import pytest
import scipy.linalg

from krylovgpu import backends
from krylovgpu.backends.ranks import ALONE
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.operators.converted import converted
from krylovgpu.operators.diagonal import Diagonal, Identity
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.permuted import Gather, Permuted
from krylovgpu.operators.product import Product
from krylovgpu.operators.projection import Projection
from krylovgpu.operators.restricted import DirectSum
from krylovgpu.sparse.ordering import Permutation
from tests.support import assert_close, dominant, host, random_values

COMPLEX = np.dtype(complex)
A = dominant(12, "complex128", hermitian=False).toarray()
D = random_values(12, "complex128", seed=1)
Q = np.linalg.qr(random_values((12, 2), "complex128"))[0]
ORDER = np.random.default_rng(0).permutation(12).astype(np.int32)


def operators(backend):
    """By name, an operator and its matrix."""

    def csr(dense):
        return StoredMatrix("A", dense).to_csr(backend)

    stored, scaling = Stored(backend, csr(A)), Diagonal(backend, backend.adopt(D))
    permutation = Permutation(backend, csr(A), backend.adopt(ORDER))
    basis = [backend.adopt(q) for q in Q.T]
    single = Stored(backend, csr(A.real.astype("f4")))
    return {
        "identity": (Identity(backend, 12, COMPLEX), np.eye(12)),
        "gather": (Gather(backend, permutation.order, COMPLEX), np.eye(12)[ORDER]),
        "product": (Product(scaling, stored, stored), np.diag(D) @ A @ A),
        "permuted": (Permuted(permutation, Stored(backend, permutation.apply(csr(A)))), A),
        "projection": (Projection(backend, ALONE, basis, COMPLEX), np.eye(12) - Q @ Q.conj().T),
        "converted": (converted(single, COMPLEX), A.real),
        "direct sum": (DirectSum(stored, scaling), scipy.linalg.block_diag(A, np.diag(D))),
    }


@pytest.mark.parametrize("width", [1, 4])
def test_each_applies_itself_and_its_adjoint(width, device):
    backend = backends.get(device)
    with backend.active():
        for name, (operator, matrix) in operators(backend).items():
            for each, dense in [(operator, matrix), (operator.adjoint(), matrix.conj().T)]:
                x, y = each.operand(width), each.operand(width)
                x[...] = backend.adopt(random_values(x.shape, "complex128"))
                each.bind(width)(x, y)
                assert_close(y, dense @ host(x), 1e-6 if name == "converted" else 1e-14)
                assert each.is_recordable, name


def test_a_composition_has_the_weaknesses_of_any_part():
    backend = backends.get("cpu")
    own = Function(backend, UserFunction("M", lambda x: x, 12), COMPLEX)
    whole = Product(Identity(backend, 12, COMPLEX), DirectSum(own))
    assert (whole.is_recordable, whole.takes_blocks, whole.is_fixed) == (False, False, True)
    own.revision += 1
    assert whole.revision == 1
