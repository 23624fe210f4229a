"""The Schur complement of unknowns that are coupled to none of their own kind.

With the first colour of a multicolour ordering in front, ``A = [D B; C E]`` for a diagonal D.
Factors with no fill are exact in those rows and columns, and what is left of them approximates
``S = E − C D⁻¹ B``. So the method takes about the same steps on S as on A, and each moves fewer
bytes. With two colours what is left is diagonal, and a step reads the matrix once and no factors,
as in S. C. Eisenstat, SIAM J. Sci. Stat. Comput. 2 (1981).
"""

import weakref

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, width_of
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import ApplyWithDots, Backend
from krylovgpu.operators.operator import Operator


class SchurComplement(Operator):
    """``S = [C E] [X; I]``, where ``X = −D⁻¹ B`` extends a vector to the first `count` unknowns.

    It multiplies only vectors from `operand`, which have room in front for ``X x``.
    """

    def __init__(self, backend: Backend, csr: Csr, count: int) -> None:
        super().__init__(backend, csr.n - count, csr.dtype)
        self._count, self._split = count, int(csr.indptr[count])
        self._inverses, extension, last_rows = self._parts(csr)
        self._extension, self._last_rows = backend.matrix(extension), backend.matrix(last_rows)
        self._extended: dict[int, Array] = {}  # by the identity of each living operand
        self.notes = (
            f"eliminated the {count:,} unknowns of the first colour, and iterated on the other "
            f"{self.n:,}",
        )

    def operand(self, width: int = 1) -> Array:
        extended = self.backend.vector_block(self._count + self.n, width, self.dtype)
        operand = extended[self._count :]
        self._extended[id(operand)] = extended[: self._count], extended
        weakref.finalize(operand, self._extended.pop, id(operand)).atexit = False
        return operand

    def bind(self, width: int = 1) -> ApplyWithDots:
        extend, multiply = self._extension.bind(width), self._last_rows.bind(width)

        def apply(x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
            front, extended = self._extended[id(x)]
            extend(x, front)
            multiply(extended, y, w, sums)

        return apply

    bind_with_dots = bind

    def reduce(self, r: Array, spare: Array, reduced: Array) -> None:
        """``reduced = r₂ − C D⁻¹ r₁``. From then on the residual for A is that for S."""
        with np.errstate(all="ignore"):
            spare[: self._count], spare[self._count :] = self._solved_alone(r), 0
            self._last_rows.bind(width_of(r))(spare, reduced)
            self.backend.xp.subtract(r[self._count :], reduced, out=reduced)

    def extend(self, r: Array, rest: Array, d: Array) -> None:
        """``d₂ = rest``;  ``d₁ = X d₂ + D⁻¹ r₁``"""
        d[self._count :] = rest
        self._extension.bind(width_of(r))(rest, d[: self._count])
        with np.errstate(all="ignore"):
            d[: self._count] += self._solved_alone(r)

    def stage(self, csr: Csr) -> Commit:
        inverses, extension, last_rows = self._parts(csr)

        def commit() -> None:
            self._inverses = inverses
            self._extension.set_values(extension)
            self._last_rows.set_values(last_rows)

        return commit

    def _solved_alone(self, r: Array) -> Array:
        return (self._inverses * r[: self._count].T).T

    def _parts(self, csr: Csr) -> tuple[Array, Csr, Csr]:
        """``D⁻¹``, `X` and ``[C E]``"""
        xp, count, split = self.backend.xp, self._count, self._split
        first = Csr(csr.indptr[: count + 1], csr.indices[:split], csr.values[:split])
        inverses, values = xp.empty(count, csr.dtype), xp.empty(split - count, csr.dtype)
        pattern = xp.empty(count + 1, np.int32), xp.empty(split - count, np.int32)
        self.backend.row_kernels(kernels.Reduction, first, csr.dtype).cut_extension(
            first.indptr, first.indices, first.values, count, inverses, *pattern, values
        )
        indptr = csr.indptr[count:] - split
        last_rows = Csr(indptr, csr.indices[split:], csr.values[split:], columns=csr.n)
        return inverses, Csr(*pattern, values, columns=self.n), last_rows
