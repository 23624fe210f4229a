"""The residual of an iterate, from the caller's own matrix: its norm, and its scaled norm."""

import math
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.solvers.driver.arranged import Arranged
from krylovgpu.solvers.driver.norms import rescaling, two_norm
from krylovgpu.solvers.driver.nullspace import Projector

# Relative to b. Above it, x has more likely blown up along a null vector than run out of digits.
MOST_ROUNDING = 1e-2


class ScaledResidual(NamedTuple):
    """`vector` is `r` with zeros for rounding errors, and `relative` is ``‖D⁻¹ vector‖ / ‖D⁻¹b‖``.

    D holds the largest magnitude in each row of A.
    """

    vector: Array
    relative: float
    b_norm: float  # ‖D⁻¹b‖


class TrueResidual:
    """All vectors have the widened type, and all norms are over all ranks."""

    vector: Array  # what `form` writes; the set-up lends it a method's own

    def __init__(
        self,
        backend: Backend,
        ranks: Ranks,
        arranged: Arranged,
        projector: Projector | None,
        n: int,
        dtype: DType,
    ) -> None:
        self._backend, self._ranks, self._arranged = backend, ranks, arranged
        self.projector, self._sums = projector, backend.vector_block(3, 1, widened(dtype))
        self._vectors = backend.kernels("vectors", n, dtype)
        self._kernels = backend.kernels("residual", n, dtype, sums=3)
        # x is rounded to its value type, and the sums in b − A x to double precision.
        self.rounding = float(np.finfo(dtype).eps) + 3 * float(np.finfo(float).eps)

    def norm(self, vector: Array) -> float:
        return two_norm(self._backend, self._ranks, self._vectors, vector, self._sums[:1])

    def form(self, b: Array, x: Array | None, b_norm: float) -> tuple[float, float]:
        """Write ``b − A x`` to `vector`, less its part in the null space.

        Returns the norms of what is left and of that part.
        """
        if x is None:
            self.vector[...], norm = b, b_norm
        else:
            square = self._subtract(b, x, self.vector)
            norm = math.sqrt(square) if rescaling(square) == 1 else self.norm(self.vector)
        if self.projector is None:
            return norm, 0.0
        null_part = self.projector.split(self.vector)
        return self.norm(self.vector), null_part

    def scaled(self, b: Array, x: Array) -> ScaledResidual:
        """Of the `x` that `form` saw last, with its part in the null space."""
        r = self.vector
        if self.projector:
            self._subtract(b, x, r := self._backend.xp.empty_like(x))
        kept, level, factor = self._backend.xp.empty_like(x), self.rounding, 1.0

        def squares() -> list[float]:
            self._arranged.multiply_magnitudes(x, kept)
            self._kernels.drop_rounding(
                b, r, level, self._arranged.scales, factor, kept, self._sums
            )
            return self._total(self._sums)

        of_kept, of_dropped, of_b = squares()
        if (factor := rescaling(of_b)) != 1:
            of_kept, of_dropped, of_b = squares()
        if of_dropped > MOST_ROUNDING**2 * of_b:
            kept[...], of_kept = r, of_kept + of_dropped
        relative = math.sqrt(of_kept / of_b) if 0 < of_b < math.inf else math.inf
        return ScaledResidual(kept, relative, math.sqrt(of_b) / factor)

    def over_scales(self, vector: Array) -> Array:
        with np.errstate(all="ignore"):
            return vector / self._arranged.scales

    def magnitude_of_product(self, x: Array) -> float:
        """``‖|A| |x|‖``, by which rounding errors in ``A x`` are measured."""
        magnitudes = self._backend.xp.empty_like(x)
        self._arranged.multiply_magnitudes(x, magnitudes)
        return self.norm(magnitudes)

    def _subtract(self, b: Array, x: Array, r: Array) -> float:
        """Returns ``‖r‖²``, which is NaN if `x` is not finite: an empty column would hide that."""
        self._arranged.exact_operator.multiply(x, r)
        self._kernels.subtract(b, x, r, self._sums)
        return self._total(self._sums[:1])[0]

    def _total(self, sums: Array) -> list[float]:
        self._ranks.total(self._backend, sums)
        return self._backend.to_host(sums).real.tolist()
