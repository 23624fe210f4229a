"""What the messages advise for PyTorch and JAX, against dense solves."""

import re

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import krylovgpu as kg
from tests.inputs.support import JaxOn, TorchOn
from tests.support import assert_close, dominant, random_values

N = 30
A = dominant(N, "float64", hermitian=True)
B = random_values(N, "float64", seed=1)
X = np.linalg.solve(A.toarray(), B)


@pytest.fixture
def pytorch(device):
    return TorchOn(device)


@pytest.fixture
def jax64(device):
    library = JaxOn(device)
    # Not the context manager, which does not reach the threads that run callbacks.
    before = library.jax.config.jax_enable_x64
    library.jax.config.update("jax_enable_x64", True)
    yield library
    library.jax.config.update("jax_enable_x64", before)


def test_torch_without_gradients(pytorch):
    torch, solver, b = pytorch.torch, kg.CG(A), pytorch.array(B).requires_grad_()
    with pytest.raises(kg.InputError, match=r"Detach.*krylovgpu\.torch\.solve") as caught:
        solver.solve(b)
    assert_close(pytorch.host(solver.solve(b.detach()).x), X, 1e-7)
    with eval(re.search(r"under (\S+\(\))", str(caught.value))[1], {"torch": torch}):
        assert_close(pytorch.host(solver.solve(b).x), X, 1e-7)


def test_torch_operator_through_dlpack(pytorch, device):
    matrix = pytorch.matrix(A, "dense")
    operator = LinearOperator(A.shape, lambda x: matrix @ pytorch.torch.from_dlpack(x), dtype=float)
    assert_close(kg.CG(operator, device=device).solve(B).x, X, 1e-7)


def test_jax_operator_through_dlpack(jax64, device):
    matrix, jnp = jax64.matrix(A), jax64.jax.numpy
    operator = LinearOperator(A.shape, lambda x: matrix @ jnp.from_dlpack(x), dtype=float)
    assert_close(kg.CG(operator, device=device).solve(B).x, X, 1e-7)


def test_jax_in_double_precision_or_in_single(jax64):
    jax, single = jax64.jax, B.astype(np.float32)
    jax.config.update("jax_enable_x64", False)
    with pytest.raises(kg.InputError, match="both the matrix and b in single") as caught:
        kg.CG(A).solve(jax64.array(single))
    assert_close(jax64.host(kg.CG(A.astype("float32")).solve(jax64.array(single)).x), X, 1e-3)
    exec(re.search(r"Call (jax.*\)) at start-up", str(caught.value))[1], {"jax": jax})
    assert_close(jax64.host(kg.CG(A).solve(jax64.array(B)).x), X, 1e-7)


def test_jax_callback_alone_serves_jit(jax64):
    jax, solver, b = jax64.jax, kg.CG(A), jax64.array(B)
    with pytest.raises(kg.InputError, match=r"pure_callback.*krylovgpu\.jax\.solve"):
        jax.jit(lambda b: solver.solve(b).x)(b)
    solve = jax.jit(lambda b: jax.pure_callback(lambda b: solver.solve(np.asarray(b)).x, b, b))
    assert_close(jax64.host(solve(b)), X, 1e-7)
