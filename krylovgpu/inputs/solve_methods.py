"""The `solve` method of a solver, a triangular plan or SuperLU's factors, as a preconditioner."""

from functools import partial
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.functions import UserFunction


def as_function(name: str, given: Any, n: int) -> UserFunction:
    """For any `LinearOperator` or callable."""
    return (UserFunction if _owner_of(given) is None else _SolveMethod)(name, given, n)


def home_of(given: Any) -> str:
    """The device on which a `LinearOperator` or a callable is taken to work."""
    if isinstance(given, UserFunction):
        return given.home
    owner = _owner_of(given)
    return (
        backends.home_of(given)
        if owner is None
        else getattr(owner, "device", backends.home_of(owner))
    )


def _owner_of(given: Any) -> Any:
    """The object of those kinds whose `solve` is given, perhaps in a `partial`, or `None`."""
    method = given.func if isinstance(given, partial) else given
    owner = getattr(method, "__self__", None)
    if getattr(method, "__name__", None) != "solve":
        return None
    # Solvers and plans live on higher floors, so they are known by the module of the method.
    is_ours = (getattr(method, "__module__", None) or "").startswith("krylovgpu.")
    return owner if is_ours or _is_superlu(owner) else None


def _is_superlu(owner: Any) -> bool:
    """SciPy's class, or CuPy's."""
    return type(owner).__name__ == "SuperLU"


class _SolveMethod(UserFunction):
    """It gets vectors on its owner's device and in its owner's precision."""

    def __init__(self, name: str, given: Any, n: int) -> None:
        super().__init__(name, given, n)
        owner = _owner_of(given)
        rows = getattr(owner, "_rows", owner.shape[0])  # a distributed solver takes its own part
        if rows != n:
            raise InputError(f"{name} has {rows} rows, but the system has {n}")
        self.label = f"{type(owner).__name__}.solve"
        self.home = home_of(given)
        if _is_superlu(owner):  # which does not tell its type, and refuses a wider one
            backend = backends.get(self.home)
            with backend.active():
                self.dtype = given(backend.xp.zeros(n, np.float32)).dtype
            self.is_linear = np.finfo(self.dtype).bits == 64
        elif hasattr(owner, "_solve"):
            self.dtype, self.is_linear = owner.dtype, False
            self.notes = ("the inner solve varies from step to step, which only GMRES allows for",)
            self._function = partial(_inner_solve, owner, getattr(given, "keywords", {}))

    def _call(self, backend: Backend, x: Array) -> Array:
        if not backend.xp.isfinite(x).all():  # for the outer solve to report, as a status
            return x
        if self.dtype is not None:
            x = x.astype(self.dtype, copy=False)
        return super()._call(backend, backends.deliver(backend, x, self.home))


def _inner_solve(solver: Any, keywords: dict[str, Any], r: Array) -> Array:
    """It may end short with no warning. `r` is scaled at will, so an `atol` has no meaning."""
    return solver._solve(r, **(keywords | {"atol": 0.0})).x
