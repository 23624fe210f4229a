"""Both frameworks' derivatives behind one face, and what dense algebra says they are."""

from importlib import import_module

import numpy as np
import scipy.sparse as sp

from tests.inputs.support import JaxOn, TorchOn
from tests.support import assert_close, dominant, random_values

N = 12
GENERAL, SYMMETRIC = (dominant(N, "float64", hermitian) for hermitian in (False, True))
B, G = (random_values(N, "float64", seed) for seed in (1, 2))


class Framework:
    """A pattern is a SciPy matrix in CSR, CSC or COO, with its entries as they are stored."""

    def solve(self, A, b, solver=None, **keywords):
        return self.host(self.function(A, solver, **keywords)(self.array(A.data), self.array(b)))

    def function(self, pattern, solver=None, **keywords):
        """Of the values and of b."""
        matrix = self.matrix_of(pattern)
        return lambda values, b: self.module.solve(matrix(values), b, solver, **keywords)

    def forward(self, A, b, solver=None, **keywords):
        """x, and the backward pass: from a cotangent to the gradients, by PyTorch's convention."""
        return self.vjp(self.function(A, solver, **keywords), A.data, b)

    def check(self, A, b, g, solver=None, tolerance=1e-6):
        x, backward = self.forward(A, b, solver)
        assert_derivatives(A, b, g, x, backward(g.astype(x.dtype)), tolerance)


class Torch(Framework, TorchOn):
    def __init__(self, device):
        super().__init__(device)
        self.module = import_module("krylovgpu.torch")
        self.failure = self.module.ConvergenceError

    def indices(self, A):
        arrays = [np.array(A.coords, np.int64)] if A.format == "coo" else [A.indptr, A.indices]
        return tuple(map(self.array, arrays))

    def matrix_of(self, A):
        build, indices = getattr(self.torch, f"sparse_{A.format}_tensor"), self.indices(A)
        if A.format == "csr" and A.dtype.kind == "c":  # for which PyTorch refuses gradients
            return lambda values: (*indices, values)
        return lambda values: build(*indices, values, A.shape, check_invariants=False)

    def host(self, tensor):
        return super().host(tensor.detach().resolve_conj())

    def vjp(self, function, *arrays):
        leaves = [self.array(each).requires_grad_() for each in arrays]
        x = function(*leaves)
        return self.host(x), lambda g: [
            self.host(each) for each in self.torch.autograd.grad(x, leaves, self.array(g))
        ]


class Jax(Framework, JaxOn):
    def __init__(self, device):
        super().__init__(device)
        self.module = import_module("krylovgpu.jax")
        # Which of the two XLA raises depends on how the call was dispatched.
        self.failure = (self.jax.errors.JaxRuntimeError, ValueError)

    def matrix_of(self, A):
        is_coo = A.format == "coo"
        indices = [*map(self.array, [np.transpose(A.coords)] if is_coo else [A.indices, A.indptr])]
        build = self.sparse.BCOO if is_coo else self.sparse.BCSR
        return lambda values: build((values, *indices), shape=A.shape)

    def vjp(self, function, *arrays):
        x, backward = self.jax.vjp(function, *map(self.array, arrays))
        return self.host(x), lambda g: [
            self.host(each).conj() for each in backward(self.array(g.conj()))
        ]


def assert_derivatives(A, b, g, x, gradients, tolerance=1e-6):
    dense, (rows, columns) = A.toarray().astype(complex), A.tocoo().coords
    exact, y = np.linalg.solve(dense, b), np.linalg.solve(dense.conj().T, g)
    of_values = -(y[rows] * exact[columns].conj()).reshape(len(rows), -1).sum(axis=1)
    assert x.dtype == np.result_type(A.dtype, b.dtype)
    assert_close(x, exact, tolerance)
    for ours, expected, given in zip(gradients, [of_values, y], [A.data, b], strict=True):
        assert ours.dtype == given.dtype
        expected = expected if given.dtype.kind == "c" else expected.real
        assert_close(ours.astype(expected.dtype), expected, tolerance)


def scrambled(A):
    """As COO in random order, with each entry split into one to five parts."""
    coo, rng = A.tocoo(), np.random.default_rng(0)
    counts = rng.integers(1, 6, coo.nnz)
    entries = rng.permutation(np.repeat(np.arange(coo.nnz), counts))
    return sp.coo_array(((coo.data / counts)[entries], np.array(coo.coords)[:, entries]), A.shape)


def with_values(A, values):
    A = A.copy()
    A.data = values
    return A
