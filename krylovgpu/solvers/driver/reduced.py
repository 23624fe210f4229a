"""Iterating on the Schur complement of unknowns that are coupled to none of their own kind.

With the first colour of a multicolour ordering in front, ``A = [D B; C E]`` for a diagonal D.
Factors with no fill are exact in those rows and columns, and what is left of them approximates
``S = E − C D⁻¹ B``. So the method takes about the same steps on S as on A, and each moves fewer
bytes. With two colours what is left is diagonal, and a step reads the matrix once and no factors,
as in S. C. Eisenstat, SIAM J. Sci. Stat. Comput. 2 (1981).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.solvers.driver.iteration import Iteration, Workspace


class Complement:
    """``S = [C E] [X; I]``, where ``X = −D⁻¹ B`` extends a vector to the first `count` unknowns."""

    def __init__(self, backend: Backend, csr: Csr, count: int) -> None:
        self._backend, self.count, xp = backend, count, backend.xp
        # Each of the first rows begins with its diagonal entry.
        indptr = csr.indptr[: count + 1] - xp.arange(count + 1, dtype=np.int32)
        self._rows = backend.entry_rows(indptr, int(indptr[-1]))
        places = xp.arange(1, len(self._rows) + 1, dtype=np.int32) + self._rows
        self._sources = Csr(indptr, csr.indices[places] - count, places, columns=csr.n - count)
        self.inverses, extension, last_rows = self._parts(csr)
        self.extension, self.last_rows = backend.matrix(extension), backend.matrix(last_rows)

    def stage(self, csr: Csr) -> Commit:
        inverses, extension, last_rows = self._parts(csr)

        def commit() -> None:
            self.inverses = inverses
            self.extension.set_values(extension)
            self.last_rows.set_values(last_rows)

        return commit

    def _parts(self, csr: Csr) -> tuple[Array, Csr, Csr]:
        take = self._backend.take
        with np.errstate(all="ignore"):
            inverses = 1 / take(csr.values, csr.indptr[: self.count])
            values = take(csr.values, self._sources.values)
            values *= take(-inverses, self._rows)
        return inverses, self._sources.with_values(values), csr.rows(self.count, csr.n)


class _Product:
    """The product with S, for vectors from `operand`. Those have room in front for ``X x``."""

    capturable = True

    def __init__(self, complement: Complement, whole: Workspace) -> None:
        self._complement, self._whole = complement, whole
        self._operands: list[tuple[Array, Array, Array]] = []

    def operand(self) -> Array:
        extended, count = self._whole.vector(), self._complement.count
        self._operands.append((extended[count:], extended[:count], extended))
        return self._operands[-1][0]

    def multiply(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        front, extended = next(views for operand, *views in self._operands if operand is x)
        self._complement.extension.multiply(x, front)
        self._complement.last_rows.multiply(extended, y, w, sums)


class Condensed(Iteration):
    """From the first step on, the residual for A is that for S, with zeros in front."""

    def __init__(
        self, complement: Complement, method: Callable[[Workspace], Iteration], space: Workspace
    ) -> None:
        self._complement, self._xp = complement, space.backend.xp
        self.r, self._d = space.vector(), space.vector()
        rest, S = space.n - complement.count, _Product(complement, space)
        self._inner = inner = method(replace(space, n=rest, A=S, new_operand=S.operand))
        self.square, self.coefficients = inner.square, inner.coefficients
        self.takes_blocks = inner.takes_blocks
        self.most_fruitless_breakdowns = inner.most_fruitless_breakdowns
        self.notes = (
            f"eliminated the {complement.count:,} unknowns of the first colour, and iterated on "
            f"the other {rest:,}",
        )
        self._nudge = float(np.finfo(space.dtype).eps) ** 2

    def start(self, norm: float) -> None:
        # r₂ − C D⁻¹ r₁
        count, reduced = self._complement.count, self._inner.r
        with np.errstate(all="ignore"):
            self._d[:count], self._d[count:] = self._solved_alone(), 0
            self._complement.last_rows.multiply(self._d, reduced)
            self._xp.subtract(self.r[count:], reduced, out=reduced)
        # If that is zero, a method would break down. Far less than rounding gives it a step.
        reduced[:1] += self._nudge * self._inner.first_row_scale
        self._inner.start(norm)

    def step(self) -> None:
        self._inner.step()

    def correction(self, steps: int) -> Array:
        # d₁ = X d₂ + D⁻¹ r₁
        count = self._complement.count
        self._d[count:] = rest = self._inner.correction(steps)
        self._complement.extension.multiply(rest, self._d[:count])
        with np.errstate(all="ignore"):
            self._d[:count] += self._solved_alone()
        return self._d

    def _solved_alone(self) -> Array:
        return (self._complement.inverses * self.r[: self._complement.count].T).T
