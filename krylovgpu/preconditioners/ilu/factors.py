"""Incomplete factors in use: ``M = U⁻¹ L⁻¹``, its update, and its copies for users."""

from abc import abstractmethod
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.preconditioners.base import BuiltPreconditioner
from krylovgpu.preconditioners.ilu.elimination import Elimination
from krylovgpu.preconditioners.inverse import Diagonal, Inverse
from krylovgpu.triangular.triangle import Triangle


class Factored(Inverse):
    """An inverse that can show its factors: ``L U ≈ A[rows][:, columns]``."""

    @abstractmethod
    def factor(self, lower: bool) -> Csr:
        """With its whole diagonal."""

    @abstractmethod
    def orders(self) -> tuple[Array, Array]:
        """Those of the rows and of the columns."""


class TrianglePair(Factored):
    """Two triangles that are cut from one array of values."""

    def __init__(
        self, backend: Backend, lower: Triangle, upper: Triangle, values: Array, **layout: Any
    ) -> None:
        self._backend, self.lower, self.upper, self.values = backend, lower, upper, values
        self._forward = lower.solver(backend, values, **layout)
        self._backward = upper.solver(backend, values, **layout)
        self._apply = self.bind(1)

    def apply(self, r: Array, z: Array) -> None:
        self._apply(r, z)

    def bind(self, width: int) -> Apply:
        between = self._backend.vector_block(self.lower.sources.n, width, self.values.dtype)
        solvers = (self._forward, self._backward)
        if width == 1 and (together := self._backend.in_turn(*solvers, between)):
            return together
        forward, backward = (s.solve if width == 1 else s.bind(width) for s in solvers)

        def apply(r: Array, z: Array) -> None:
            forward(r, between)
            backward(between, z)

        return apply

    def factor(self, lower: bool) -> Csr:
        triangle = self.lower if lower else self.upper
        factor = triangle.cut(self._backend, self.values)
        return _with_unit_diagonal(self._backend, factor) if triangle.unit else factor

    def orders(self) -> tuple[Array, Array]:
        natural = self._backend.xp.arange(self.lower.sources.n, dtype=np.int32)
        return (natural, natural) if self.order is None else (self.order, self.order)

    def conjugate_transposed(self) -> "TrianglePair":
        backend = self._backend
        lower, upper = (t.transposed(backend, conjugate=True) for t in (self.upper, self.lower))
        return TrianglePair(backend, lower, upper, self.values)


class Factors(TrianglePair):
    """The factors that an elimination gives, on its fixed pattern."""

    def __init__(self, elimination: Elimination, arranged: Csr, choices: tuple[str, ...]) -> None:
        self._elimination, self._choices = elimination, choices
        values, remedies = elimination.factorize(arranged)
        _describe(self, elimination, choices + remedies)
        arrangement, single = elimination.arrangement, self.settings.precision == "single"
        layout = {"block": arrangement.block, "groups": arrangement.groups, "single": single}
        triangles = (elimination.lower, elimination.upper)
        super().__init__(elimination.backend, *triangles, values, **layout)

    def stage(self, csr: Csr) -> Commit:
        values, remedies = self._elimination.factorize(
            self._elimination.arrangement.filled_out(csr)
        )
        lower, upper = (t.cut(self._backend, values) for t in (self.lower, self.upper))

        def commit() -> None:
            self._forward.set_values(lower.values)
            self._backward.set_values(upper.values)
            self.values, self.notes = values, self._choices + remedies

        return commit


class LastColor(Diagonal):
    """What is left of the factors of two colours when the first is condensed: their pivots."""

    def __init__(self, elimination: Elimination, arranged: Csr, choices: tuple[str, ...]) -> None:
        self._elimination, self._choices, self._backend = elimination, choices, elimination.backend
        self.diagonal, remedies = self._inverted_pivots(arranged)
        _describe(self, elimination, choices + remedies)

    def stage(self, csr: Csr) -> Commit:
        diagonal, remedies = self._inverted_pivots(csr)

        def commit() -> None:
            self.diagonal[:], self.notes = diagonal, self._choices + remedies

        return commit

    def _inverted_pivots(self, arranged: Csr) -> tuple[Array, tuple[str, ...]]:
        lower, upper = self._elimination.lower, self._elimination.upper
        values, remedies = self._elimination.factorize(arranged)
        with np.errstate(all="ignore"):
            inverses = 1 / upper.cut(self._backend, values).values
            if not lower.unit:
                inverses /= lower.cut(self._backend, values).values
        return inverses, remedies


def _describe(inverse: Inverse, elimination: Elimination, notes: tuple[str, ...]) -> None:
    settings, arrangement = elimination.settings, elimination.arrangement
    inverse.settings, inverse.label, inverse.notes = settings, repr(settings), notes
    if arrangement.reordering:
        inverse.reordering, inverse.order = arrangement.reordering, arrangement.reordering.order
    inverse.condensed = arrangement.condensed


class BuiltFactorization(BuiltPreconditioner):
    """A built preconditioner with ``L @ U ≈ A[row_permutation][:, permutation]``.

    The two permutations differ only after a matching. All four are copies, in the array library
    and the precision of `A`.
    """

    _inverse: Factored

    @property
    def L(self) -> Any:
        return self._export_factor(lower=True)

    @property
    def U(self) -> Any:
        return self._export_factor(lower=False)

    @property
    def row_permutation(self) -> Array:
        return self._export_order(axis=0)

    @property
    def permutation(self) -> Array:
        return self._export_order(axis=1)

    def _export_order(self, axis: int) -> Array:
        with self._lock, self._backend.active():
            order = self._inverse.orders()[axis].copy()
            return backends.deliver(self._backend, order, self._home)

    def _export_factor(self, lower: bool) -> Any:
        backend, home = self._backend, backends.get(self._home)
        with self._lock, backend.active():
            factor = self._inverse.factor(lower)
            arrays = (factor.indptr, factor.indices, factor.values)
            factor = Csr(*(backends.deliver(backend, array, self._home) for array in arrays))
        with home.active():
            return home.to_sparse(factor)


def _with_unit_diagonal(backend: Backend, csr: Csr) -> Csr:
    xp = backend.xp
    diagonal = xp.arange(csr.n, dtype=np.int32)
    return backend.from_triplets(
        csr.n,
        xp.concatenate([backend.entry_rows(csr.indptr, csr.nnz), diagonal]),
        xp.concatenate([csr.indices, diagonal]),
        xp.concatenate([csr.values, xp.ones(csr.n, csr.dtype)]),
    )
