"""Users' own operators and preconditioners."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.matrices import square_size
from krylovgpu.inputs.options import natural_type, refuse_complex
from krylovgpu.inputs.vectors import as_array, copied
from krylovgpu.result import Result


def is_linear_operator(given: Any) -> bool:
    return hasattr(given, "matvec") and hasattr(given, "shape")


def is_function(given: Any) -> bool:
    return is_linear_operator(given) or callable(given)


class UserFunction:
    """A `LinearOperator` or a callable, applied to a back end's vectors."""

    is_linear = True  # to the precision of the solve, as far as is known
    notes: tuple[str, ...] = ()

    def __init__(self, name: str, given: Any, n: int | None = None) -> None:
        self.name, self._given = name, given
        self.home = backends.home_of(given)
        self.label = getattr(given, "__name__", type(given).__name__.lstrip("_"))
        self.dtype: DType | None = None
        self._function: Callable[[Array], Array] = given
        if is_linear_operator(given):
            size = square_size(name, given.shape)
            if n is not None and size != n:
                raise InputError(f"{name} has {size} rows, but the system has {n}")
            n, self.label = size, "LinearOperator"
            if getattr(given, "dtype", None) is not None:
                self.dtype = natural_type(name, np.dtype(given.dtype))
            # SciPy's public `matvec` would force a CuPy vector into NumPy.
            self._function = getattr(given, "_matvec", given.matvec)
        if n is None:
            raise InputError(f"{name} is a bare function; wrap it in a LinearOperator with a shape")
        self.n = n

    def adjoint(self) -> "UserFunction":
        mirrored = copy(self)
        mirrored._function = self._apply_adjoint
        return mirrored

    def _apply_adjoint(self, x: Array) -> Array:
        function = getattr(self._given, "_rmatvec", None) or getattr(self._given, "rmatvec", None)
        with suppress(NotImplementedError):  # which is how a LinearOperator says that it has none
            if function:
                return function(x)
        raise InputError(
            f"a transposed solve needs the conjugate transpose of {self.name}: make it a "
            "LinearOperator with an rmatvec"
        )

    def apply(self, backend: Backend, x: Array, y: Array, dtype: DType) -> None:
        """``y = f(x)``, in `dtype`. The function gets a copy, which it may keep or overwrite."""
        if dtype.kind == "c" and self.dtype is not None and self.dtype.kind != "c":
            real, imag = (
                self._call(backend, part.astype(np.finfo(dtype).dtype)) for part in (x.real, x.imag)
            )
            result = real + 1j * imag
        else:
            result = self._call(backend, x.astype(dtype))
        refuse_complex(f"what {self.name} returned", result.dtype, dtype)
        with np.errstate(over="ignore"):  # the stop rule reports what is not finite
            y[...] = result

    def _call(self, backend: Backend, x: Array) -> Array:
        returned = self._function(x)
        if isinstance(returned, Result):
            raise InputError(f"{self.name} returned a Result; return its x, as in other.solve(r).x")
        result = as_array(f"what {self.name} returned", returned)
        if library_of(returned.__class__):  # which would reuse the memory without waiting for us
            result = copied(result)
        if result.shape not in [(self.n,), (self.n, 1), (1, self.n)]:
            raise InputError(f"{self.name} returned the shape {result.shape}, not ({self.n},)")
        return backend.adopt(result, natural_type(self.name, result.dtype)).reshape(self.n)
