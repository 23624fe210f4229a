"""The arguments that SciPy's solvers share, read as SciPy reads them."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.functions import UserFunction, is_function
from krylovgpu.inputs.matrices import StoredMatrix, in_type
from krylovgpu.inputs.solve_methods import as_function
from krylovgpu.inputs.vectors import Vectors, as_array
from krylovgpu.operators.built import Built
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners import Preconditioner
from krylovgpu.result import Result, Status
from krylovgpu.solvers import Krylov, Solver
from krylovgpu.solvers.driver.observer import Callback, Step
from krylovgpu.triangular import TriangularPlan

DEFAULT_RTOL = 1e-5
_BREAKDOWN = -10  # as in SciPy's bicgstab


class System:
    def __init__(
        self, A: Any, b: Any, x0: Any, M: Any, rtol: Any, atol: Any, tol: Any, callback: Any
    ) -> None:
        self.callback: Any = callback
        self.A, self.M = as_operand(A), as_operand(M)
        given = UserFunction("A", self.A) if is_function(self.A) else StoredMatrix("A", self.A)
        self.n = given.n
        self._b = self._vector("b", b)
        self.b = self._b.array.reshape(self.n)
        gpus = [home for home in (given.home, backends.home_of(self.b)) if home != "cpu"]
        self.rtol, self.atol = _tolerances(rtol, atol, tol, on_gpu=bool(gpus))
        if M is None and hasattr(A, "psolve"):
            self.M = A.psolve
        if isinstance(x0, str):
            self._x0: Any = options.choice("x0, if it is text,", x0, ["Mb"])
        else:
            self._x0 = None if x0 is None else _unless_zero(self._vector("x0", x0).array)
        own_type = given.dtype
        if own_type is None:
            product = as_array("what A returned", A.matvec(np.zeros_like(self.b)))
            own_type = options.natural_type("A", product.dtype)
        self.dtype: DType = np.promote_types(own_type, self._b.dtype)
        self._b.require_type(self.dtype)
        # In SciPy and CuPy, users' functions get arrays like b.
        homes = [self.M.device] if isinstance(self.M, Built) else gpus
        self._settings: dict[str, Any] = {
            "rtol": self.rtol,
            "atol": self.atol,
            "norm": "unscaled",
            "dtype": self.dtype,
            "device": homes[0] if homes else "auto",
            "check": False,
        }

    def solver(self, method: type[Solver], **settings: Any) -> Solver:
        return method(self.A, preconditioner=self.M, **(self._settings | settings))

    def solve(self, solver: Solver, steps: int, callback: Callback | None = None) -> Result:
        x0 = self._x0
        if isinstance(x0, str):
            backend = backends.get(solver.device)
            with backend.active():
                x0 = self.product("M", backend)(self._b.finite_columns(backend, self.dtype)[0])
        return solver._solve(self.b, x0, maxiter=steps, callback=callback)

    def through(self, report: Callback) -> Callback | None:
        """`report` in the place of the user's callback. The solver judges what is not callable."""
        return report if callable(self.callback) else self.callback

    def passing_x(self, after: int = 0) -> Callback | None:
        """SciPy ignores what a callback returns, where we would stop at `True`."""

        def report(step: Step) -> None:
            if step.iteration > after:
                self.callback(self.outward(step.x))

        return self.through(report)

    def outward(self, x: Array) -> Any:
        return self._b.deliver(backends.get(backends.home_of(x)), x)

    def answer(self, result: Result, maxiter: int) -> tuple[Any, int]:
        failure = _BREAKDOWN if result.status is Status.BREAKDOWN else max(maxiter, 1)
        return self.outward(result.x), 0 if result.converged else failure

    def product(self, name: str, backend: Backend) -> Callable[[Array], Array]:
        """Multiplication by ``"A"`` or ``"M"``, for vectors of `backend`."""
        given = getattr(self, name)
        if given is None:
            return lambda x: x
        if isinstance(given, Preconditioner | Krylov):
            given = given.build(self.A, backend.name, check=False)
        if isinstance(given, Solver | TriangularPlan):
            given = given.solve
        operator: Operator
        if is_function(given):
            operator = Function(backend, as_function(name, given, self.n), self.dtype)
        else:
            csr = StoredMatrix(name, given).to_csr(backend)
            operator = Stored(backend, in_type(backend, name, csr, self.dtype))

        def multiply(x: Array) -> Array:
            operator.bind()(x, y := backend.xp.empty_like(x))
            return y

        return multiply

    def _vector(self, name: str, given: Any) -> Vectors:
        vector = Vectors.checked(name, _in_solvable_type(given), self.n)
        if vector.count != 1:
            raise InputError(
                f"{name} has shape {vector.array.shape}, but must be ({self.n},) or ({self.n}, 1); "
                "the solver classes, such as kg.CG, take several right-hand sides"
            )
        return vector


def _tolerances(rtol: Any, atol: Any, tol: Any, on_gpu: bool) -> tuple[float, float]:
    """SciPy refuses ``atol=None``, so only a call that may have been written for CuPy has it."""
    relative = _number("rtol", rtol)
    if tol is not None:
        if relative != DEFAULT_RTOL:
            raise InputError("tol is another name for rtol; give only one of them")
        relative = _number("tol", tol)
    if atol is None and (on_gpu or tol is not None):
        atol = 0.0
    return relative, _number("atol", atol)


def _number(name: str, given: Any) -> float:
    """A tolerance may be infinite, or an array of no dimensions if it was computed from a norm."""
    value = given.item() if getattr(given, "ndim", 1) == 0 else given
    is_infinite = isinstance(value, float) and value == math.inf
    return sys.float_info.max if is_infinite else options.non_negative(name, value)


def _unless_zero(x0: Array) -> Array | None:
    """Like SciPy, spend no product on the residual of a zero. A complex one sets the type."""
    with backends.get(backends.home_of(x0)).active():
        return x0 if x0.dtype.kind == "c" or x0.any() else None


def as_operand(given: Any) -> Any:
    if hasattr(given, "to_scipy_sparse"):  # from pydata/sparse
        given = given.to_scipy_sparse()
    return _in_solvable_type(np.atleast_2d(given) if isinstance(given, np.ndarray) else given)


def _in_solvable_type(given: Any) -> Any:
    """SciPy takes half and extended precision, and Python objects, as double precision."""
    if library_of(given.__class__) or not hasattr(given, "astype"):
        return given
    wide = {"e": float, "g": float, "O": float, "G": complex}.get(given.dtype.char)
    return given.copy().astype(wide) if wide else given  # SciPy's `astype` alters its source
