"""Incomplete factors in use: ``M = U⁻¹ L⁻¹``, its update, its pivots, and its copies for users."""

from abc import abstractmethod
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.protocol import Array, Backend, Csr
from krylovgpu.errors import PivotKind, ZeroPivotError
from krylovgpu.inputs.properties import diagonal_places, zero_pivot
from krylovgpu.inputs.vectors import first_non_finite, first_true
from krylovgpu.preconditioners.arrangement import Arrangement
from krylovgpu.preconditioners.base import BuiltPreconditioner
from krylovgpu.preconditioners.inverse import Commit, Inverse
from krylovgpu.triangular.triangle import Triangle


class Factors(Inverse):
    """Both triangles are cut from the one array of values that `_factorize` returns."""

    lower: Triangle
    upper: Triangle

    def __init__(
        self,
        settings: Any,
        backend: Backend,
        csr: Csr,
        arrangement: Arrangement,
        choices: tuple[str, ...],
    ) -> None:
        self.settings, self.label = settings, repr(settings)
        self._backend, self._arrangement, self._choices = backend, arrangement, choices
        if arrangement.reordering:
            self.reordering, self.order = arrangement.reordering, arrangement.reordering.order
        arranged = arrangement.filled_out(self.staged(csr))
        self._analyse(arranged)
        self.values, remedies = self._factorize(arranged)
        self.notes = choices + remedies
        single = settings.precision == "single"
        layout = {"block": arrangement.block, "groups": arrangement.groups, "single": single}
        self._forward = self.lower.solver(backend, self.values, **layout)
        self._backward = self.upper.solver(backend, self.values, **layout)
        self._between = backend.xp.zeros(csr.n, csr.dtype)

    @abstractmethod
    def _analyse(self, arranged: Csr) -> None:
        """All that depends on the pattern alone, `lower` and `upper` included."""

    @abstractmethod
    def _factorize(self, arranged: Csr) -> tuple[Array, tuple[str, ...]]:
        """The factors' values in a new array, and the remedies that it took."""

    def apply(self, r: Array, z: Array) -> None:
        self._forward.solve(r, self._between)
        self._backward.solve(self._between, z)

    def stage(self, csr: Csr) -> Commit:
        values, remedies = self._factorize(self._arrangement.filled_out(csr))
        lower, upper = (t.cut(self._backend, values) for t in (self.lower, self.upper))

        def commit() -> None:
            self._forward.set_values(lower.values)
            self._backward.set_values(upper.values)
            self.values, self.notes = values, self._choices + remedies

        return commit

    def _pivot_places(self, arranged: Csr, remedy: str) -> Array:
        places = diagonal_places(self._backend, arranged)
        row = first_true(places < 0)
        if row is not None:
            raise self._zero_pivot(row, "structural", remedy)
        return places

    def _failed_block(self, factors: Csr, pivots: Array, reported: int | None) -> range | None:
        """The rows of the first block that failed. cuSPARSE reports neither overflow nor NaN."""
        backend = self._backend
        with np.errstate(all="ignore"):
            rows = [reported, first_non_finite(backend, 1 / backend.take(factors.values, pivots))]
        place = first_non_finite(backend, factors.values)
        rows.append(None if place is None else factors.row_of(place))
        row = min((row for row in rows if row is not None), default=None)
        if row is None:
            return None
        size = self._arrangement.block
        return range(row - row % size, row - row % size + size)

    def _zero_pivot(self, row: int, kind: PivotKind, remedy: str) -> ZeroPivotError:
        if self.order is not None and kind != "structural":
            remedy += " Natural ordering may also avoid it."
        return zero_pivot(
            type(self.settings).__name__, self._arrangement.callers_row(row), kind, remedy
        )


def row_values(csr: Csr, row: int) -> Array:
    return csr.values[int(csr.indptr[row]) : int(csr.indptr[row + 1])]


class BuiltFactorization(BuiltPreconditioner):
    """A built preconditioner with ``L @ U ≈ A[permutation][:, permutation]``.

    `L`, `U` and `permutation` are copies, in the array library and the precision of `A`.
    """

    _inverse: Factors

    @property
    def L(self) -> Any:
        return self._export(self._inverse.lower)

    @property
    def U(self) -> Any:
        return self._export(self._inverse.upper)

    @property
    def permutation(self) -> Array:
        backend, order = self._backend, self._inverse.order
        with backend.active():
            natural = backend.xp.arange(self.shape[0], dtype=np.int32)
            return backends.deliver(backend, natural if order is None else order.copy(), self._home)

    def _export(self, triangle: Triangle) -> Any:
        backend, home = self._backend, backends.get(self._home)
        with self._lock, backend.active():
            factor = triangle.cut(backend, self._inverse.values)
            if triangle.unit:
                factor = _with_unit_diagonal(backend, factor)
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
