"""A solver as an operator: inside another solver, and for SciPy."""

import math
from typing import TYPE_CHECKING, Any

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply
from krylovgpu.operators.operator import Operator

if TYPE_CHECKING:
    from krylovgpu.solvers.driver.base import BaseSolver


class InnerSolve(Operator):
    """It may end short with no warning. Its input is scaled at will, so `atol` has no meaning."""

    is_fixed = is_recordable = takes_blocks = False

    def __init__(self, solver: "BaseSolver", transpose: str = "N") -> None:
        super().__init__(solver._backend, solver._rows, solver.dtype)
        self.ranks = solver._ranks
        self._solver, self._transpose, self.label = solver, transpose, f"({solver._description()})"

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"inner solve: {note}" for note in self._solver._notes)

    def bind(self, width: int = 1) -> Apply:
        solver, transpose, is_finite = self._solver, self._transpose, self.backend.finite_test()

        def apply(r: Array, z: Array) -> None:
            is_usable = all(solver._ranks.gather(is_finite(r)))  # else the outer solve says so
            z[...] = solver._solve(r, atol=0.0, transpose=transpose).x if is_usable else math.nan

        return apply

    def adjoint(self) -> Operator:
        return InnerSolve(self._solver, "C" if self._transpose == "N" else "N")

    def stage(self, csr: Csr) -> Commit:
        """Only for that of a `Krylov`, which is a `Solver`."""
        return self._solver._stage(csr)  # type: ignore[attr-defined]


def inverse_operator(solver: "BaseSolver") -> Any:
    from scipy.sparse.linalg import LinearOperator  # which would slow `import krylovgpu`

    class Inverse(LinearOperator):  # type: ignore[misc]
        """SciPy's own public methods would force a CuPy array into NumPy."""

        def matvec(self, b: Any) -> Any:
            return solver.solve(b).x

        def rmatvec(self, b: Any) -> Any:
            return solver.solve(b, transpose="C").x

        def __matmul__(self, other: Any) -> Any:
            return self.dot(other) if isinstance(other, LinearOperator) else self.matvec(other)

        _matvec = _matmat = matmat = matvec
        _rmatvec = _rmatmat = rmatmat = rmatvec

    return Inverse(solver.dtype, (solver._rows, solver._rows))
