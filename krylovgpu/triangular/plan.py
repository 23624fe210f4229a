"""Triangular systems, analysed once and solved many times."""

import operator
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.commits import carry_out
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, in_type
from krylovgpu.inputs.properties import diagonal_positions, invert_pivots, require_diagonal
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.operators.built import Built
from krylovgpu.operators.operator import Operator
from krylovgpu.triangular.solve import TriangularSolve
from krylovgpu.triangular.triangle import Triangle

_LARGEST_BLOCK = 8
# How the row of an ignored entry compares with its column, by `lower` and `unit_diagonal`.
_IGNORED = {
    (True, False): operator.lt,
    (True, True): operator.le,
    (False, False): operator.gt,
    (False, True): operator.ge,
}
_REMEDY = "The triangle is singular; if its diagonal stands for ones, pass unit_diagonal=True."


class TriangularPlan(Built):
    """Solves ``op(T) y = b`` for a sparse triangle `T`, which is analysed here, once.

    Parameters
    ----------
    T : sparse matrix or dense array
        Only the triangle named by `lower` is used. BSR blocks are put to use.
    lower : bool
        Describes `T` as given, before any transposition.
    unit_diagonal : bool
        Take the diagonal as ones, whatever is stored there.
    transpose : {"N", "T", "C"}
        Solve with `T`, its transpose or its conjugate transpose.
    method : {"auto", "cusparse", "native"}
        cuSPARSE's SpSV and SpSM, or our own kernels, which are the only ones on the CPU.
    device : {"auto", "cpu", "cuda", "cuda:N"}

    Raises
    ------
    ZeroPivotError
        If a diagonal entry is missing or zero.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> plan = kg.TriangularPlan([[2, 0], [1, 4]])
    >>> plan.solve([2, 9])
    array([1., 2.])
    >>> plan.levels
    2
    """

    def __init__(
        self,
        T: Any,
        lower: bool = True,
        unit_diagonal: bool = False,
        transpose: str = "N",
        method: str = "auto",
        device: str = "auto",
    ) -> None:
        lower, unit = options.flag("lower", lower), options.flag("unit_diagonal", unit_diagonal)
        options.choice("transpose", transpose, ["N", "T", "C"])
        self._ignored = _IGNORED[lower, unit]
        self._arguments = lower, unit, transpose, method
        given = T if isinstance(T, CheckedMatrix) else StoredMatrix("T", T, self._ignored)
        self._backend = backend = given.backend(device)
        options.choice(f"method on {backend.name}", method, ["auto", *backend.triangular_methods])
        self.device, self.shape, self.dtype = backend.name, (given.n, given.n), given.dtype
        self._lock = threading.RLock()
        with backend.active():
            csr = given.to_csr(backend).copy()
            self._triangle = Triangle.of(backend, csr, lower, unit)
            if transpose != "N":
                self._triangle = self._triangle.transposed(backend, transpose == "C")
            self._check_diagonal(csr)
            self._csr = csr
            self._layout = {"block": _usable_block(backend, csr), "method": method}
            self._solves: dict[DType, TriangularSolve] = {}
            self._solve_in(csr.dtype)  # so that the first solve needs no analysis
            self._finite_test = backend.finite_test()

    @cached_property
    def levels(self) -> int:
        """The number of dependency levels: the rows of one level can be solved together."""
        with self._backend.active():
            levels = self._backend.levels(self._triangle.sources, self._triangle.lower)
            return int(levels.max()) + 1 if len(levels) else 0

    def solve(self, b: Any) -> Array:
        """Solve for a vector or an ``(n, k)`` block; the answer has the library and shape of `b`.

        A wider or complex `b` causes one more analysis, in its type, which is kept.
        """
        given, backend = Vectors.checked("b", b, self.shape[0]), self._backend
        dtype = np.promote_types(self.dtype, given.dtype)
        with self._lock:
            with backend.active():
                rhs = backend.adopt(given.array, dtype)
                y = backend.xp.ndarray(rhs.shape, dtype)
                is_column = rhs.shape[1:] == (1,)
                self._solve_in(dtype).solver.solve(
                    *((rhs.ravel(), y.ravel()) if is_column else (rhs, y))
                )
                # With `b` on the GPU, the host does both while the solve runs.
                self._finite_test.start(rhs)
                answer = given.deliver(backend, y)
            if not self._finite_test.passed:
                with backend.active():
                    given.finite_columns(backend, dtype)
        return answer

    def update(self, T: Any) -> None:
        """Take new values on the same pattern, or a part of it, with no new analysis."""
        given, backend = StoredMatrix("T", T, self._ignored), self._backend
        with self._lock, backend.active():
            csr = in_type(backend, "T", given.on_pattern(backend, self._csr), self.dtype)
            self._check_diagonal(csr)
            csr = csr.with_values(csr.values.copy())  # they may be the caller's
            commits = [solve.stage(csr.astype(dtype)) for dtype, solve in self._solves.items()]
            carry_out(*commits, partial(vars(self).update, _csr=csr, _updates=self._updates + 1))

    def _solve_in(self, dtype: DType) -> TriangularSolve:
        if dtype not in self._solves:
            values = self._csr.astype(dtype).values
            self._solves[dtype] = TriangularSolve(
                self._backend, self._triangle, values, **self._layout
            )
            self._solves[dtype].label = "TriangularPlan"
        return self._solves[dtype]

    def _as_preconditioner(self) -> Operator:
        return self._solve_in(self.dtype)

    def _recipe(self) -> Callable[[], Any]:
        T = CheckedMatrix(self._csr, self.device)
        return partial(TriangularPlan, T, *self._arguments, self.device)

    def _check_diagonal(self, csr: Csr) -> None:
        if not self._triangle.unit:
            positions = require_diagonal(self._backend, csr, "TriangularPlan", _REMEDY)
            invert_pivots(self._backend, csr.values[positions], "TriangularPlan", _REMEDY)

    def __repr__(self) -> str:
        return f"<TriangularPlan of {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"


def _usable_block(backend: Backend, csr: Csr) -> int:
    """The size of BSR blocks, if they are small and the diagonal ones are all stored."""
    size = csr.block_hint or 1
    if not 1 < size <= _LARGEST_BLOCK or (diagonal_positions(backend, csr) < 0).any():
        return 1
    return size
