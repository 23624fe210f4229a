"""JAX's arrays, and the matrices of `jax.experimental.sparse`."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from krylovgpu import backends
from krylovgpu.backends import dlpack
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign.library import SparseArrays


@dataclass(frozen=True)
class Jax:
    """Its operations run under `ensure_compile_time_eval`, lest a `jit` around us trace them."""

    jax: ModuleType

    def is_sparse(self, given: Any) -> bool:
        return hasattr(given, "nse")

    def dense(self, name: str, given: Any) -> Array:
        jnp = self.jax.numpy
        with self.jax.ensure_compile_time_eval():
            array = given.todense() if self.is_sparse(given) else given
            if isinstance(array, self.jax.core.Tracer):
                raise InputError(
                    f"{name} is being traced by jax.jit, grad or vmap, so it has no values. Call "
                    "this outside the transformation, or through jax.pure_callback; or use "
                    "krylovgpu.jax.solve, which works under all three."
                )
            if array.is_deleted():
                raise InputError(f"{name} has been deleted, or donated to a jitted function")
            if jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4:
                array = array.astype(jnp.float32)
        return dlpack.view(name, array)

    def sparse(self, name: str, given: Any) -> SparseArrays:
        if getattr(given, "n_batch", 0) or getattr(given, "n_dense", 0):
            raise InputError(
                f"{name} has n_batch={given.n_batch} and n_dense={given.n_dense}; both must be 0"
            )
        shape, data = tuple(given.shape), self.dense(name, given.data)
        if hasattr(given, "indptr"):
            layout = "csc" if type(given).__name__ == "CSC" else "csr"
            indptr, indices = self.dense(name, given.indptr), self.dense(name, given.indices)
            return SparseArrays(layout, shape, data, indptr, indices)
        if hasattr(given, "row"):
            row, col = self.dense(name, given.row), self.dense(name, given.col)
        else:
            row, col = self.dense(name, given.indices).T
        with backends.get(backends.home_of(data)).active():
            stored = (row < shape[0]) & (col < shape[1])  # JAX pads with indices past the end
            return SparseArrays("coo", shape, data[stored], row=row[stored], col=col[stored])

    def holds(self, dtype: DType) -> bool:
        return bool(self.jax.dtypes.canonicalize_dtype(dtype) == dtype)

    def copy_of(self, array: Array, like: Any) -> Any:
        (device,) = (like.data if self.is_sparse(like) else like).devices()
        with self.jax.ensure_compile_time_eval():
            # XLA needs aligned memory in its own layout, which a fresh flat array has.
            lent = self.jax.numpy.from_dlpack(array.flatten(), device=device)
            return lent.copy().reshape(array.shape).block_until_ready()
