"""One solve of a forward or a backward pass: its tolerance, its transpose and its failure."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krylovgpu.auto import Auto
from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import ConvergenceWarning, KrylovError
from krylovgpu.inputs import properties
from krylovgpu.inputs.vectors import Vectors
from krylovgpu.result import Result, Status
from krylovgpu.solvers import Solver
from krylovgpu.solvers.driver.advice import explain_failure
from krylovgpu.solvers.driver.limits import Limits

# Finite differences move one entry and not its mirror image. CG still converges on such a matrix,
# since the outer loop corrects it by the true residual.
_NEARLY_HERMITIAN = 2e-3


class ConvergenceError(KrylovError, RuntimeError):
    """A differentiable solve, or the solve for its derivative, did not reach its tolerance."""


@dataclass(frozen=True)
class Task:
    """`is_derivative` says that the right-hand side is a tangent or a cotangent."""

    transpose: str
    is_derivative: bool
    on_failure: str

    def solve(self, solver: Solver | Auto, b: Array, is_hermitian: bool) -> Result:
        """With `is_hermitian`, the matrix stands for its adjoint, which is then never formed."""
        conjugates = is_hermitian and self.transpose == "T" and b.dtype.kind == "c"
        name = "a tangent or cotangent of x" if self.is_derivative else "b"
        rhs = Vectors.checked(name, b.conj() if conjugates else b, len(b))
        limits = _relative(solver, np.promote_types(solver.dtype, b.dtype))
        result = solver._solve(
            rhs,
            transpose="N" if is_hermitian else self.transpose,
            **limits if self.is_derivative else {},
        )
        return replace(result, x=result.x.conj()) if conjugates else result

    def failure(self, result: Result) -> str | None:
        """A cotangent may have a part in the null space: the pseudoinverse ignores that too."""
        fine = [Status.CONVERGED] + [Status.INCONSISTENT] * self.is_derivative
        for index, column in enumerate(result.columns):
            if column.status not in fine:
                kind = "The solve for a derivative" if self.is_derivative else "The forward solve"
                which = f" in column {index}" if len(result.columns) > 1 else ""
                return f"{kind} failed{which}. {explain_failure(column)}"
        return None

    def report(self, result: Result) -> None:
        if (message := self.failure(result)) is None:
            return
        if self.on_failure == "raise":
            raise ConvergenceError(f'{message} To go on regardless, pass on_failure="warn".')
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def judge_symmetry(backend: Backend, csr: Csr, needs_hermitian: bool) -> tuple[Csr, bool]:
    """`csr`, marked if a method that needs symmetry is to take it; and whether it is Hermitian."""
    if not (needs_hermitian and csr.nnz):
        return csr, False
    is_hermitian = properties.is_hermitian(backend, csr)
    is_near = is_hermitian or backend.first_asymmetry(csr, _NEARLY_HERMITIAN) is None
    return replace(csr, found_hermitian=is_near), is_hermitian


def _relative(solver: Solver | Auto, dtype: DType) -> dict[str, Any]:
    """Limits for a derivative, whose size is arbitrary: `atol` would round a small one to zero."""
    own = solver._limits
    relies_on_atol = own.atol > 0 and own.rtol is not None and own.rtol < np.finfo(dtype).eps
    return {"atol": 0.0, "rtol": Limits(0).tolerance(1.0, dtype) if relies_on_atol else None}
