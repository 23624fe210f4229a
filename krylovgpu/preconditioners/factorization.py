"""What the incomplete factorisations share: ``M = U⁻¹ L⁻¹``, its update, and its factors."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.protocol import Array, Backend, Csr
from krylovgpu.inputs import options
from krylovgpu.inputs.vectors import first_true
from krylovgpu.preconditioners.base import BuiltPreconditioner, Preconditioner
from krylovgpu.preconditioners.inverse import Commit, Inverse
from krylovgpu.triangular.triangle import Triangle


@dataclass(frozen=True, repr=False, kw_only=True)
class Factorization(Preconditioner):
    ordering: str = "auto"

    def __post_init__(self) -> None:
        options.choice("ordering", self.ordering, ["auto", "natural"])

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> "BuiltFactorization":
        return BuiltFactorization(self, A, device, check)


class Factors(Inverse):
    """Both triangles are cut from the one array of values that `_factorize` returns."""

    def __init__(
        self, settings: Factorization, backend: Backend, csr: Csr, lower: Triangle, upper: Triangle
    ) -> None:
        self.label = repr(replace(settings, ordering="natural"))
        self._backend = backend
        self.lower, self.upper = lower, upper
        self.values, self.notes = self._factorize(csr)
        self._forward, self._backward = (t.solver(backend, self.values) for t in (lower, upper))
        self._between = backend.xp.zeros(csr.n, csr.dtype)

    @abstractmethod
    def _factorize(self, csr: Csr) -> tuple[Array, tuple[str, ...]]:
        """The factors' values in a new array, and the remedies that it took."""

    def apply(self, r: Array, z: Array) -> None:
        self._forward.solve(r, self._between)
        self._backward.solve(self._between, z)

    def stage(self, csr: Csr) -> Commit:
        values, notes = self._factorize(csr)
        lower, upper = self.lower.cut(values), self.upper.cut(values)

        def commit() -> None:
            self._forward.set_values(lower.values)
            self._backward.set_values(upper.values)
            self.values, self.notes = values, notes

        return commit


def first_failed_row(
    backend: Backend, factors: Csr, pivots: Array, reported: int | None
) -> int | None:
    """cuSPARSE reports zero and negative pivots, but neither overflow nor NaN."""
    xp = backend.xp
    unusable = ~xp.isfinite(factors.values)
    with np.errstate(all="ignore"):
        unusable[pivots] |= ~xp.isfinite(1 / factors.values[pivots])
    place = first_true(unusable)
    found = None if place is None else factors.row_of(place)
    return min((row for row in (reported, found) if row is not None), default=None)


class BuiltFactorization(BuiltPreconditioner):
    """A built preconditioner with ``L @ U ≈ A[permutation][:, permutation]``.

    `L`, `U` and `permutation` are copies, in the array library of `A`.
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
        home = backends.get(self._home)
        with home.active():
            return home.xp.arange(self.shape[0], dtype=np.int32)

    def _export(self, triangle: Triangle) -> Any:
        backend, home = self._backend, backends.get(self._home)
        with self._lock, backend.active():
            factor = triangle.cut(self._inverse.values)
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
