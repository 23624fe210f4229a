"""When a solve may end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from krylovgpu.backends.arrays import DType
from krylovgpu.errors import InputError
from krylovgpu.inputs import options

Norm: TypeAlias = Literal["guarded", "scaled", "unscaled"]
# From the residual over its target, before the first step and after each: how many more steps to
# take before it is asked again. With 0 the solve ends, as it does at `maxiter`.
Judge: TypeAlias = Callable[[list[float]], int]

_NORMS = get_args(Norm)
GUARD = 1000  # under "guarded", the scaled residual may be this many times the tolerance


@dataclass(frozen=True)
class Limits:
    maxiter: int
    rtol: float | None = None  # by the precision of the solve, which a wide `b` may raise
    atol: float = 0.0
    norm: str = "guarded"
    # For a solve in several parts:
    never_worse: bool = False  # at `maxiter`, a last iterate that is worse than x0 is not returned
    tripped: frozenset[int] = frozenset()  # columns whose guard did, in the part that gave x0
    judge: Judge | None = None

    @classmethod
    def default_for(cls, rows: int) -> "Limits":
        return cls(maxiter=max(1000, 10 * rows))

    def overridden(
        self,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        norm: str | None = None,
        **parts: Any,
    ) -> "Limits":
        return Limits(
            self.maxiter if maxiter is None else options.count("maxiter", maxiter, least=0),
            self.rtol if rtol is None else options.non_negative("rtol", rtol),
            self.atol if atol is None else options.non_negative("atol", atol),
            self.norm if norm is None else options.choice("norm", norm, _NORMS),
            **parts,
        )

    def require_rows(self, has_rows: bool) -> None:
        if self.norm == "scaled" and not has_rows:
            raise InputError(
                "norm='scaled' needs the entries of A, and a LinearOperator has none. Scale its "
                "rows and b yourself, or pass a stored matrix."
            )

    def tolerance(self, b_norm: float, dtype: DType) -> float:
        default = 1e-8 if np.finfo(dtype).bits == 64 else 1e-4
        return max((default if self.rtol is None else self.rtol) * b_norm, self.atol)
