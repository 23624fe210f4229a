"""JAX's own checks and transformations."""

import numpy as np
import pytest

import krylovgpu as kg
from tests.gradients.support import GENERAL, SYMMETRIC, B, G, Jax, N, assert_derivatives, scrambled
from tests.support import assert_close, dominant, random_values, residual, tridiagonal

jax = pytest.importorskip("jax")
check_grads, jnp = pytest.importorskip("jax.test_util").check_grads, jax.numpy


@pytest.mark.parametrize(
    ("A", "method"),
    [(scrambled(dominant(N, "complex128", hermitian=False)), "gmres"), (SYMMETRIC, "cg")],
    ids=["complex-coo", "symmetric-csr"],
)
def test_check_grads_in_both_modes_to_second_order(jax64, A, method):
    solve = jax.jit(jax64.function(A, kg.Krylov(method, rtol=1e-13)))
    check_grads(solve, (jax64.array(A.data), jax64.array(random_values((N, 2), A.dtype))), 2)


def transformations(solve, values, b):
    stacks = jnp.stack([values, 2 * values]), jnp.stack([b, b[::-1], -b])
    gradient = jax.grad(lambda *inputs: jnp.sin(solve(*inputs)).sum(), argnums=(0, 1))

    def time_loop(values):
        step = jax.checkpoint(lambda u, scale: (solve(scale * values, u), None))
        return jax.lax.scan(step, b, jnp.arange(1.0, 4.0))[0].sum()

    return [
        jax.vmap(jax.vmap(gradient, (None, 0)), (0, None))(*stacks),
        jax.vmap(solve)(stacks[0], stacks[1][:2]),
        jax.jacfwd(solve, argnums=(0, 1))(values, b),
        jax.hessian(lambda values: jnp.sin(solve(values, b)).sum())(values),
        jax.linear_transpose(lambda b: solve(values, b), b)(b),
        jax.grad(time_loop)(values),
    ]


@pytest.mark.parametrize("is_built", [False, True])
def test_transformations_under_jit(jax64, device, is_built):
    def results(solve):
        compiled = jax.jit(transformations, static_argnums=0)
        return jax.tree.leaves(compiled(solve, jax64.array(GENERAL.data), jax64.array(B)))

    def dense(values, b):
        return jnp.linalg.solve(jnp.zeros((N, N)).at[GENERAL.tocoo().coords].add(values), b)

    solve = jax64.function(GENERAL, kg.GMRES(GENERAL, device=device) if is_built else None)
    for ours, expected in zip(results(solve), results(dense), strict=True):
        assert_close(jax64.host(ours), jax64.host(expected), 1e-6)


def test_a_compiled_gradient_updates_once(jax64, device, work):
    solve = jax64.function(SYMMETRIC, kg.CG(SYMMETRIC, device=device))
    gradient = jax.jit(jax.grad(lambda values, b: (G * solve(values, b)).sum(), (0, 1)))
    for scale in (2, 3, 4):
        jax.block_until_ready(gradient(jax64.array(scale * SYMMETRIC.data), jax64.array(B)))
    assert work.count("update") == 3


def test_vmap_over_matrices_with_different_patterns(jax64):
    dense = np.stack([GENERAL.toarray(), tridiagonal(N).toarray()])
    batch = jax.jit(jax64.sparse.BCOO.fromdense, static_argnames=["nse", "n_batch"])(
        dense, nse=GENERAL.nnz, n_batch=1
    )
    x = jax.vmap(jax64.module.solve, (0, None))(batch, jax64.array(B))
    assert_close(jax64.host(x), np.linalg.solve(dense, B), 1e-6)
    with pytest.raises(kg.InputError, match=r"n_batch=1.*vmap"):
        jax64.module.solve(batch, jax64.array(B))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_padding_is_ignored_and_has_no_gradient(jax64, layout):
    rows, columns = GENERAL.tocoo().coords
    if layout == "coo":
        indices = [np.c_[np.r_[rows, N, 0, N], np.r_[columns, N, N, 0]]]
    else:
        indices = [np.r_[columns, N, 0, 0], GENERAL.indptr]
    build = getattr(jax64.sparse, f"B{layout.upper()}")

    def solve(values, b):
        return jax64.module.solve(build((values, *map(jax64.array, indices)), shape=(N, N)), b)

    x, backward = jax64.vjp(solve, np.r_[GENERAL.data, 7, 8, 9], B)
    of_values, of_b = backward(G)
    assert not of_values[-3:].any()
    assert_derivatives(GENERAL, B, G, x, [of_values[:-3], of_b])


def test_a_tiny_tangent_under_atol(jax64):
    A, method = jax64.matrix(SYMMETRIC), kg.Krylov("cg", atol=1e-6)
    _, tangent = jax.jvp(lambda b: jax64.module.solve(A, b, method), (B,), (1e-25 * G,))
    assert residual(SYMMETRIC, jax64.host(tangent), 1e-25 * G) <= 1e-8


def test_single_precision_is_jaxs_default(jax64):
    with jax.enable_x64(False):
        jax64.check(GENERAL.astype("float32"), B.astype("float32"), G, tolerance=1e-3)


def test_a_failure_under_jit_has_the_same_message(jax64):
    solve = jax.jit(jax64.function(SYMMETRIC, kg.Krylov("cg", maxiter=1)))
    with pytest.raises(jax64.failure, match=r"forward solve failed.*max_iterations"):
        solve(SYMMETRIC.data, B).block_until_ready()


def test_calls_outside_jit_compile_once(jax64, caplog):
    def step():
        jax64.check(GENERAL, B, G, kg.Krylov("gmres", kg.Jacobi()))

    step()
    with jax.log_compiles():
        step()
    assert "Compiling" not in caplog.text


@pytest.mark.gpu
def test_input_that_the_stream_has_yet_to_write():
    library, A = Jax("cuda"), tridiagonal(100_000, -1, 4, -1).astype("float32")
    b, identity = random_values(100_000, "float32"), library.array(np.eye(4096, dtype="float32"))
    solve = library.function(A, kg.CG(A, device="cuda"))

    @jax.jit
    def late(values, b, identity):
        return solve(values, b * jnp.linalg.matrix_power(identity, 2**24 - 1)[0, 0])

    for scale in (1, 2, 3):  # XLA records its command buffers at a later call
        x = late(library.array(scale * A.data), library.array(b / scale), identity)
        assert residual(scale * A, library.host(x), b / scale) <= 1e-4
