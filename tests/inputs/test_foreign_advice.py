"""What the messages and the docs advise for PyTorch and JAX, against dense solves."""

import re

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import krylovgpu as kg
from tests.doc_support import BLOCKS
from tests.inputs.support import JaxOn, TorchOn
from tests.support import assert_close, dominant, random_values

N = 30
A = dominant(N, "float64", hermitian=True)
B = random_values(N, "float64", seed=1)
X = np.linalg.solve(A.toarray(), B)


def from_the_docs(name, **modules):
    """The function of that name, without the example that follows it."""
    (block,) = [b for b in BLOCKS["python"]["interoperability.md"] if f"def {name}(" in b]
    names = {"kg": kg, "np": np, **modules}
    exec(block.rpartition("\n\n\n")[0], names)
    return names[name]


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
    with pytest.raises(kg.InputError, match=r"Detach.*autograd\.Function") as caught:
        solver.solve(b)
    assert_close(pytorch.host(solver.solve(b.detach()).x), X, 1e-7)
    with eval(re.search(r"under (\S+\(\))", str(caught.value))[1], {"torch": torch}):
        assert_close(pytorch.host(solver.solve(b).x), X, 1e-7)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_torch_gradients_hold_through_later_updates(dtype, pytorch):
    torch = pytorch.torch
    pattern = pytorch.matrix(dominant(N, dtype, hermitian=False), "coo").coalesce()
    solve = from_the_docs("differentiable_solver", torch=torch)(pattern)

    def dense_solve(values, b):
        matrix = values.new_zeros((N, N)).index_put(tuple(pattern.indices()), values)
        return torch.linalg.solve(matrix, b)

    def gradients(solve):
        values = pattern.values().clone().requires_grad_()
        b = pytorch.array(random_values(N, dtype)).requires_grad_()
        # Both solves, with different values, come before either's backward pass.
        x = solve(values * pytorch.array(np.linspace(2, 2.2, len(values))), solve(values, b))
        loss = (x * pytorch.array(B)).abs().square().sum()
        return [pytorch.host(g.resolve_conj()) for g in torch.autograd.grad(loss, [values, b])]

    for ours, expected in zip(gradients(solve), gradients(dense_solve), strict=True):
        assert_close(ours, expected, 1e-6)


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
    with pytest.raises(kg.InputError, match=r"pure_callback.*grad.*custom_linear_solve"):
        jax.jit(lambda b: solver.solve(b).x)(b)
    solve = jax.jit(lambda b: jax.pure_callback(lambda b: solver.solve(np.asarray(b)).x, b, b))
    assert_close(jax64.host(solve(b)), X, 1e-7)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("transformation", ["grad", "jit", "vmap", "jvp"])
def test_jax_derivatives(transformation, dtype, jax64):
    jax, jnp = jax64.jax, jax64.jax.numpy
    recipe = from_the_docs("differentiable_solve", jax=jax, scipy=scipy)
    pattern = jax64.matrix(dominant(N, dtype, hermitian=False), "coo")
    values, b = pattern.data, jax64.array(random_values(N, dtype))

    def derivatives(solve):
        def loss(values, b):
            matrix = jax64.sparse.BCOO((values, pattern.indices), shape=pattern.shape)
            return jnp.sum(abs(solve(matrix, b) * B) ** 2)

        gradient = jax.grad(loss, argnums=(0, 1))
        return {
            "grad": lambda: gradient(values, b),
            "jit": lambda: jax.jit(gradient)(values, b),
            "vmap": lambda: jax.vmap(gradient)(
                jnp.stack([values, 2 * values]), jnp.stack([b, b[::-1]])
            ),
            "jvp": lambda: jax.jvp(loss, (values, b), (values[::-1], b[::-1])),
        }[transformation]()

    dense = derivatives(lambda matrix, b: jnp.linalg.solve(matrix.todense(), b))
    for ours, expected in zip(derivatives(recipe), dense, strict=True):
        assert_close(np.asarray(ours), np.asarray(expected), 1e-6)
