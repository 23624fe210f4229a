"""An iterate, and its residual from the caller's own matrix: its norm, and its scaled norm."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.solvers.driver.bases import Basis
from krylovgpu.solvers.driver.matrix import SystemMatrix
from krylovgpu.solvers.driver.norms import TwoNorm, rescaling

# Relative to b. Above it, x has more likely blown up along a null vector than run out of digits.
MOST_ROUNDING = 1e-2


def rounding_level(dtype: DType) -> float:
    """x is rounded to its value type, and the sums in ``b − A x`` to double precision."""
    return float(np.finfo(dtype).eps) + 3 * float(np.finfo(float).eps)


class Reading(NamedTuple):
    """A run has gained if any of its `sizes` has fallen; the best iterate has the least."""

    norm: float  # without the part in the null space
    null_part: float
    scaled: float | None  # relative, and without rounding errors
    sizes: tuple[float, ...]
    is_noise: bool = False  # x is so large that rounding errors fill the residual


class TrueResidual:
    """All vectors have the widened type, and all norms are over all ranks."""

    vector: Array  # what `read` writes; the set-up lends it a method's own
    empty_rows: Array = None  # no x changes their residual

    def __init__(
        self,
        backend: Backend,
        ranks: Ranks,
        matrix: SystemMatrix,
        nullspace: Basis,
        n: int,
        dtype: DType,
    ) -> None:
        self._backend, self._ranks, self._matrix, self._dtype = backend, ranks, matrix, dtype
        self.norm, wide = TwoNorm(backend, ranks, n, dtype), widened(dtype)
        self._accumulate = backend.kernels(kernels.Vectors, n, dtype, sums=0).accumulate
        self._subtract = backend.kernels(kernels.Residual, n, dtype, sums=4).subtract
        self._sums, self.project = backend.vector_block(4, 1, wide), None
        if nullspace:
            self._shares = backend.vector_block(len(nullspace), 1, wide)
            self.project = nullspace.projection(wide).bind(shares=self._shares)
        self._rounding = rounding_level(dtype)

    def advance(self, x: Array, factor: float, d: Array, out: Array) -> Array:
        """``out = x + factor · d``, without its part in the null space, within the value type."""
        self._accumulate(x, factor, d, out)
        if self.project:
            self.project(out, out)
            out[...] = out.astype(self._dtype, copy=False)
        return out

    def read_zero(self, b: Array, b_norm: float) -> Reading:
        self.vector[...] = b
        return self._reading(b_norm, None if self._matrix.scales is None else 1.0)

    def read(self, b: Array, x: Array, kept: Array = None) -> Reading:
        """Write ``b − A x`` to `vector`, and the same without its rounding errors to `kept`."""
        kept, scales = self._spare if kept is None else kept, self._matrix.scales

        def squares(factor: float) -> list[float]:
            self._matrix.exact.apply_with_magnitudes(x, self.vector, kept)
            self._subtract(b, x, self.vector, self._rounding, scales, factor, kept, self._sums)
            self._ranks.total(self._backend, self._sums)
            return self._backend.to_host(self._sums).real.tolist()

        square, of_kept, of_dropped, of_b = squares(1.0)
        norm = math.sqrt(square) if rescaling(square) == 1 else self.norm(self.vector)
        if scales is None:
            return self._reading(norm, None)
        if (factor := rescaling(of_b)) != 1:
            _, of_kept, of_dropped, of_b = squares(factor)
        if is_noise := of_dropped > MOST_ROUNDING**2 * of_b:
            kept[...], of_kept = self.vector, of_kept + of_dropped
        scaled = math.sqrt(of_kept / of_b) if 0 < of_b < math.inf else math.inf
        return self._reading(norm, scaled)._replace(is_noise=is_noise)

    def over_scales(self, vector: Array) -> Array:
        with np.errstate(all="ignore"):
            return vector / self._matrix.scales

    def magnitude_of_product(self, x: Array) -> float:
        """``‖|A| |x|‖``, by which rounding errors in ``A x`` are measured."""
        product, magnitudes = self._backend.xp.empty((2, len(x)), x.dtype)
        self._matrix.exact.apply_with_magnitudes(x, product, magnitudes)
        return self.norm(magnitudes)

    @cached_property
    def _spare(self) -> Array:
        return self._backend.xp.empty_like(self.vector)

    def remove_null_part(self, vector: Array) -> float | None:
        """Take out of a residual what no `x` can, and return its norm; `None` if none is known."""
        parts = []
        if self.empty_rows is not None:
            parts += self._backend.to_host(abs(vector[self.empty_rows])).tolist()
            vector[self.empty_rows] = 0
        if self.project:
            self.project(vector, vector)
            parts += abs(self._backend.to_host(self._shares)).tolist()
        return math.hypot(*parts) if parts else None

    def _reading(self, norm: float, scaled: float | None) -> Reading:
        null_part = self.remove_null_part(self.vector)
        if null_part is not None:
            norm = self.norm(self.vector)
        return Reading(norm, null_part or 0.0, scaled, (norm,))
