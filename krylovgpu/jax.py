"""Sparse solves that JAX can differentiate; ``docs/gradients.md`` is the manual."""

import copy
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from krylovgpu.errors import InputError, KrylovError
from krylovgpu.gradients.arguments import AnySolver, OnFailure, check_arguments, check_entries
from krylovgpu.gradients.assembly import Pattern
from krylovgpu.gradients.buffers import solve_into
from krylovgpu.gradients.cache import clear_cache
from krylovgpu.gradients.requirement import requiring
from krylovgpu.gradients.task import ConvergenceError, Task
from krylovgpu.solvers import Krylov

with requiring("jax"):
    import jax
    import jax.numpy as jnp
    from jax.custom_derivatives import SymbolicZero
    from jax.experimental.buffer_callback import buffer_callback
    from jax.experimental.sparse import BCOO, BCSR

__all__ = ["ConvergenceError", "clear_cache", "solve"]

_OF_BUILT: WeakKeyDictionary[Any, Callable[..., Any]] = WeakKeyDictionary()
_RECENT_ERRORS: deque[KrylovError] = deque(maxlen=8)  # XLA passes on only their text


def solve(
    A: BCOO | BCSR, b: Any, solver: AnySolver = None, *, on_failure: OnFailure = "raise"
) -> jax.Array:
    """Solve ``A x = b``, with derivatives of any order in `b` and in the stored values of `A`.

    It works under `jit`, `grad`, `jvp` and `vmap`. An error that arises inside a compiled function
    comes out as a `jax.errors.JaxRuntimeError` with the same message.

    Parameters
    ----------
    A : BCOO or BCSR
        Its entries may be unsorted, duplicated or padded.
    b : array of shape (n,) or (n, k)
    solver : Krylov, solver or Auto, optional
        A solver that has been built on the pattern of `A` is updated to its values. By default
        the method is chosen as by `kg.Auto`.
    on_failure : {"raise", "warn"}
        Whether a solve that does not converge, forward or backward, raises `ConvergenceError` or
        gives a `ConvergenceWarning` and goes on with what it has.

    Returns
    -------
    x : jax.Array
        In the shape of `b`, and the type that holds both `A` and `b`.

    Examples
    --------
    >>> import jax, jax.numpy as jnp, krylovgpu.jax
    >>> from jax.experimental.sparse import BCOO
    >>> def total(values):
    ...     A = BCOO((values, jnp.array([[0, 0], [1, 1]])), shape=(2, 2))
    ...     return krylovgpu.jax.solve(A, jnp.ones(2)).sum()
    >>> print(jax.grad(total)(jnp.array([2.0, 4.0])))
    [-0.25   -0.0625]
    """
    if not isinstance(A, BCOO | BCSR):
        raise InputError(
            f"A must be a BCOO or BCSR from jax.experimental.sparse, not {type(A).__name__}"
        )
    if A.n_batch or A.n_dense:
        raise InputError(
            f"A has n_batch={A.n_batch} and n_dense={A.n_dense}; both must be 0. For a batch of "
            "systems, use vmap."
        )
    if not isinstance(b, jax.Array | np.ndarray):
        raise InputError(f"b must be a dense JAX or NumPy array, not {type(b).__name__}")
    check_arguments(A.shape, b.shape, solver, on_failure)
    is_value = solver is None or isinstance(solver, Krylov)
    compiled = _compiled_for_method(solver) if is_value else _compiled_for_built(solver)
    indices = (A.indices,) if isinstance(A, BCOO) else (A.indptr, A.indices)
    try:
        return jax.block_until_ready(compiled(on_failure, indices, A.data, b))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        for ours in reversed(list(_RECENT_ERRORS)):
            if str(ours) in str(error):
                raise copy.copy(ours) from None
        raise


def _compiled(solver: AnySolver) -> Callable[..., Any]:
    """One function for each solver, so that calls outside `jit` do not compile each time."""
    return jax.jit(partial(_solve, solver), static_argnums=0)


_compiled_for_method = lru_cache(32)(_compiled)


def _compiled_for_built(solver: Any) -> Callable[..., Any]:
    """It holds an alias with the same state, since the solver itself would then never be freed."""
    if solver not in _OF_BUILT:
        alias = object.__new__(type(solver))
        alias.__dict__ = vars(solver)
        _OF_BUILT[solver] = _compiled(alias)
    return _OF_BUILT[solver]


def _solve(solver: AnySolver, on_failure: str, indices: Any, values: Any, b: Any) -> Any:
    # XLA would take seconds to fold operations on constant indices.
    indices = jax.lax.optimization_barrier(indices)
    layout, indices = ("csr", indices) if len(indices) == 2 else ("coo", tuple(indices[0].T))
    check_entries(layout, len(b), values.shape, *(each.shape for each in indices))
    dtype = jnp.promote_types(jnp.result_type(values, b, float), jnp.float32)
    values = values.astype(dtype if jnp.iscomplexobj(values) else jnp.finfo(dtype).dtype)
    linear_solve = partial(_linear_solve, solver, on_failure, layout)

    # `custom_linear_solve` alone could not tell the solve for x from that for a tangent.
    @jax.custom_jvp
    def solution(indices: Any, values: Any, b: Any) -> Any:
        return linear_solve(indices, values, b)

    @partial(solution.defjvp, symbolic_zeros=True)
    def _(primals: Any, tangents: Any) -> Any:
        """``dx = A⁻¹(db − dA x)``"""
        (indices, values, _), (_, change, rhs), x = primals, tangents, solution(*primals)
        if not isinstance(change, SymbolicZero):
            product = _multiply(layout, indices, change, -x)
            rhs = product if isinstance(rhs, SymbolicZero) else rhs + product
        return x, linear_solve(indices, values, rhs, x)

    block = b if b.ndim == 2 else b[:, None]
    return solution(indices, values, block.astype(dtype)).reshape(b.shape)


def _linear_solve(
    solver: AnySolver,
    on_failure: str,
    layout: str,
    indices: Any,
    values: Any,
    b: Any,
    *primal: Any,
) -> Any:
    """The solve for a derivative takes the `primal` solution, only to wait for it.

    Otherwise XLA may run the backward solve first, which would cost two more updates.
    """

    def call(task: Task, _: Any, b: Any) -> Any:
        callback = partial(_callback, solver, task, layout)
        x = jax.ShapeDtypeStruct(b.shape, b.dtype)
        # By default it stays out of XLA's command buffers, as a solve that waits for the GPU must.
        return buffer_callback(callback, x, vmap_method="expand_dims")(*indices, values, b, *primal)

    return jax.lax.custom_linear_solve(
        partial(_multiply, layout, indices, values),
        b,
        partial(call, Task("N", bool(primal), on_failure)),
        partial(call, Task("T", True, on_failure)),
    )


def _multiply(layout: str, indices: Any, values: Any, x: Any) -> Any:
    """``A x``, where padding counts as zero."""
    rows, columns = indices
    if layout == "csr":
        rows = jnp.zeros(len(values), jnp.int32).at[rows[1:]].add(1, mode="drop").cumsum()
    products = values.astype(x.dtype)[:, None] * x.at[columns].get(mode="fill", fill_value=0)
    return jnp.zeros_like(x).at[rows].add(products, mode="drop")


def _callback(
    solver: AnySolver, task: Task, layout: str, context: Any, x: Any, *given: Any
) -> None:
    """XLA may call it on a thread of its own, before its stream has written the buffers."""
    first, second, values, b, *_ = given
    pattern = Pattern(layout, b.shape[-2], True, first, second)
    try:
        solve_into(x, solver, task, pattern, values, b, lambda: context.stream)
    except KrylovError as error:
        _RECENT_ERRORS.append(copy.copy(error))  # a copy has no traceback to keep arrays alive
        raise
