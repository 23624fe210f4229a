"""Incomplete factors in use: ``M = U⁻¹ L⁻¹``, its update, and its copies for users."""

from typing import Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.errors import InputError
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.product import Product
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.preconditioners.ilu.elimination import Elimination
from krylovgpu.triangular.solve import TriangularSolve
from krylovgpu.triangular.triangle import Triangle


class TrianglePair(Operator):
    """Two triangles that are cut from one array of values."""

    def __init__(
        self, backend: Backend, lower: Triangle, upper: Triangle, values: Array, **layout: Any
    ) -> None:
        super().__init__(backend, lower.sources.n, values.dtype)
        self._lower = TriangularSolve(backend, lower, values, **layout)
        self._upper = TriangularSolve(backend, upper, values, **layout)

    def bind(self, width: int = 1) -> Apply:
        together = width == 1 and self.backend.in_turn(self._lower.solver, self._upper.solver)
        return together or Product(self._upper, self._lower).bind(width)

    def adjoint(self) -> Operator:
        return self if self.is_hermitian else Product(self._upper, self._lower).adjoint()

    def factor(self, lower: bool) -> Csr:
        """With its whole diagonal."""
        solve = self._lower if lower else self._upper
        factor = solve.triangle.cut(self.backend, solve.values)
        return _with_unit_diagonal(self.backend, factor) if solve.triangle.unit else factor

    def orders(self) -> tuple[Array, Array]:
        """Those of the rows and of the columns: ``L U ≈ A[rows][:, columns]``."""
        return (self.backend.xp.arange(self.n, dtype=np.int32),) * 2


class Factors(TrianglePair):
    """The factors that an elimination gives, on its fixed pattern."""

    def __init__(self, elimination: Elimination, filled: Csr, choices: tuple[str, ...]) -> None:
        self._elimination, self._choices = elimination, choices
        values, remedies = elimination.factorize(filled)
        pattern, settings = elimination.pattern, elimination.settings
        single = settings.precision == "single"
        layout = {"block": pattern.block, "groups": pattern.groups, "single": single}
        super().__init__(
            elimination.backend, elimination.lower, elimination.upper, values, **layout
        )
        self.notes, self.is_hermitian = choices + remedies, settings._needs_hermitian

    def stage(self, csr: Csr) -> Commit:
        filled = self._elimination.pattern.filled_out(csr)
        values, remedies = self._elimination.factorize(filled)
        commits = [solve.stage(filled.with_values(values)) for solve in (self._lower, self._upper)]

        def commit() -> None:
            for commit_triangle in commits:
                commit_triangle()
            self.notes = self._choices + remedies

        return commit


class BuiltFactorization(BuiltPreconditioner):
    """A built preconditioner with ``L @ U ≈ A[row_permutation][:, permutation]``.

    The two permutations differ only after matching or pivoting. All four attributes are copies, in
    the array library and the precision of `A`.
    """

    @property
    def L(self) -> Any:
        """The lower triangular factor, as a sparse matrix."""
        return self._export_factor(lower=True)

    @property
    def U(self) -> Any:
        """The upper triangular factor, as a sparse matrix."""
        return self._export_factor(lower=False)

    @property
    def row_permutation(self) -> Array:
        """The rows of `A`, in the order of the factors."""
        return self._export_order(axis=0)

    @property
    def permutation(self) -> Array:
        """The columns of `A`, in the order of the factors."""
        return self._export_order(axis=1)

    def _export_order(self, axis: int) -> Array:
        with self._lock, self._backend.active():
            permutation, factors = self._unpermuted()
            order = permutation.order if permutation else factors.orders()[axis]
            return backends.deliver(self._backend, order.copy(), self._home)

    def _export_factor(self, lower: bool) -> Any:
        backend, home = self._backend, backends.get(self._home)
        with self._lock, backend.active():
            factor = self._unpermuted()[1].factor(lower)
            factor = factor.mapped(lambda array: backends.deliver(backend, array, self._home))
        with home.active():
            return home.to_sparse(factor)

    def _unpermuted(self) -> tuple[Any, Any]:
        if self._csr.halo:
            raise InputError("the factors of a DistributedMatrix cannot be taken out")
        return self._operator.unpermuted()


def _with_unit_diagonal(backend: Backend, csr: Csr) -> Csr:
    xp = backend.xp
    diagonal = xp.arange(csr.n, dtype=np.int32)
    return backend.from_triplets(
        csr.n,
        xp.concatenate([backend.entry_rows(csr.indptr, csr.nnz), diagonal]),
        xp.concatenate([csr.indices, diagonal]),
        xp.concatenate([csr.values, xp.ones(csr.n, csr.dtype)]),
    )
