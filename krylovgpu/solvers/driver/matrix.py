"""A solver's matrix, in one value type and in the order that its preconditioner works in."""

from dataclasses import replace
from functools import partial

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.matrices import in_type
from krylovgpu.inputs.system import System
from krylovgpu.operators.given import Function, Stored
from krylovgpu.solvers.driver.reduced import SchurComplement
from krylovgpu.sparse.ordering import Permutation


class SystemMatrix:
    """On several ranks it is never permuted.

    Attributes
    ----------
    operator, exact : Operator
        For steps, and with the caller's own values for true residuals.
    scales : array or None
        The largest magnitude in each row of a stored matrix.
    complement : SchurComplement or None
        What is left when the first `eliminated` unknowns are.
    """

    def __init__(
        self,
        backend: Backend,
        system: System,
        dtype: DType,
        permutation: Permutation | None,
        eliminated: int,
    ) -> None:
        self._backend, self._dtype, self._permutation = backend, dtype, permutation
        self.scales: Array = None
        self.complement = None
        self.operator: Stored | Function
        self.exact: Stored | Function
        if isinstance(system, Csr):
            csr = self.rounded(system)
            self.operator, self._hint = Stored(backend, csr), system.block_hint
            self.complement = SchurComplement(backend, csr, eliminated) if eliminated else None
            self.scales = self._row_scales(csr)
        else:
            self.operator = Function(backend, system, dtype)
        self._stage_exact(system)()

    def rounded(self, system: System) -> Csr:
        """The stored matrix as steps use it."""
        assert isinstance(system, Csr)
        return self._permuted(in_type(self._backend, "A", system, self._dtype))

    def system(self, with_values: bool = True) -> System:
        """The caller's system, with nothing rounded away."""
        if isinstance(self.exact, Function):
            return self.exact.function
        if self._permutation and not with_values:
            return self._permutation.pattern
        csr = (self.exact if with_values else self.operator).storage.to_csr(with_values)  # type: ignore[union-attr]
        csr = self._permutation.undo(csr) if self._permutation else csr
        return replace(csr, block_hint=self._hint)

    def inward(self, vector: Array) -> Array:
        """From the caller's numbering to the one in which the solver works."""
        return vector[self._permutation.order] if self._permutation else vector

    def outward(self, x: Array) -> Array:
        """An iterate in the caller's numbering and the value type."""
        x = x[self._permutation.position] if self._permutation else x
        return x.astype(self._dtype, copy=False)

    def stage(self, system: System, csr: Csr | None) -> list[Commit]:
        """Do all of an update that can fail, and return the rest. `csr` is from `rounded`."""
        if csr is None:
            return [lambda: setattr(self.operator, "function", system)]
        scales = self._row_scales(csr)
        commits = [part.stage(csr) for part in (self.operator, self.complement) if part]
        return [*commits, self._stage_exact(system), lambda: setattr(self, "scales", scales)]

    def _stage_exact(self, system: System) -> Commit:
        exact = self.operator
        if isinstance(system, Csr) and not np.can_cast(system.dtype, self._dtype):
            exact = Stored(self._backend, self._permuted(system.astype(widened(self._dtype))))
        return partial(setattr, self, "exact", exact)

    def _row_scales(self, csr: Csr) -> Array:
        backend = self._backend
        scales = backend.xp.zeros(csr.n, np.finfo(self._dtype).dtype)
        backend.row_kernels(kernels.Residual, csr, csr.dtype).row_scales(
            csr.indptr, csr.values, scales
        )
        return scales

    def _permuted(self, csr: Csr) -> Csr:
        return self._permutation.apply(csr) if self._permutation else csr
