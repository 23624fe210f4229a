"""When a solve may end."""

from dataclasses import dataclass

import numpy as np

from krylovgpu.backends.arrays import DType
from krylovgpu.inputs import options


@dataclass(frozen=True)
class Limits:
    maxiter: int
    rtol: float | None = None  # by the precision of the solve, which a wide `b` may raise
    atol: float = 0.0

    @classmethod
    def default_for(cls, rows: int) -> "Limits":
        return cls(maxiter=max(1000, 10 * rows))

    def overridden(self, rtol: float | None, atol: float | None, maxiter: int | None) -> "Limits":
        return Limits(
            self.maxiter if maxiter is None else options.count("maxiter", maxiter, least=0),
            self.rtol if rtol is None else options.non_negative("rtol", rtol),
            self.atol if atol is None else options.non_negative("atol", atol),
        )

    def tolerance(self, b_norm: float, dtype: DType) -> float:
        default = 1e-8 if np.finfo(dtype).bits == 64 else 1e-4
        return max((default if self.rtol is None else self.rtol) * b_norm, self.atol)
