"""A solver's matrix, in one value type and in the order that its preconditioner works in."""

from dataclasses import replace

import numpy as np

from krylovgpu.backends import kernels
from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.matrices import in_type
from krylovgpu.inputs.system import System
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.solvers.driver.reduced import SchurComplement
from krylovgpu.sparse.ordering import Permutation


class SystemMatrix:
    """Making one and staging an update involve no other rank.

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
        self._block: Stored | Function
        if isinstance(system.local, Csr):
            csr = self.rounded(system)
            self._block, self._hint = Stored(backend, csr), system.local.block_hint
            self.complement = SchurComplement(backend, csr, eliminated) if eliminated else None
            self.scales = self._row_scales(csr, system)
        else:
            self._block = Function(backend, system.local, dtype)
        self._stage_operators(system)()

    def rounded(self, system: System) -> Csr:
        """The stored matrix as steps use it."""
        assert isinstance(system.local, Csr)
        return self._permuted(in_type(self._backend, "A", system.local, self._dtype))

    def system(self, with_values: bool = True) -> System:
        """The caller's system, with nothing rounded away."""
        if isinstance(self._unrounded, Function):
            return System(self._unrounded.function)
        if self._permutation and not with_values:
            return System(self._permutation.pattern, self._coupling)
        csr = (self._unrounded if with_values else self._block).storage.to_csr(with_values)  # type: ignore[union-attr]
        csr = self._permutation.undo(csr) if self._permutation else csr
        return System(replace(csr, block_hint=self._hint), self._coupling)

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
            return [lambda: setattr(self._block, "function", system.local)]
        scales = self._row_scales(csr, system)
        commits = [part.stage(csr) for part in (self._block, self.complement) if part]
        return [*commits, self._stage_operators(system), lambda: setattr(self, "scales", scales)]

    def _stage_operators(self, system: System) -> Commit:
        backend, source, unrounded = self._backend, system.local, self._block
        if isinstance(source, Csr) and not np.can_cast(source.dtype, self._dtype):
            unrounded = Stored(backend, self._permuted(source.astype(widened(self._dtype))))
        operators: list[Operator] = [self._block, unrounded]
        if system.coupling:
            position = self._permutation.position if self._permutation else None
            operators = [*map(system.coupling.product(backend, self._dtype, position), operators)]

        def commit() -> None:
            self.operator, self.exact = operators
            self._unrounded, self._coupling = unrounded, system.coupling

        return commit

    def _row_scales(self, csr: Csr, system: System) -> Array:
        backend, real = self._backend, np.finfo(self._dtype).dtype
        if system.coupling:
            scales = self.inward(backend.adopt(system.coupling.row_maxima(), real))
        else:
            scales = backend.xp.zeros(csr.n, real)
        backend.row_kernels(kernels.Residual, csr, csr.dtype).row_scales(
            csr.indptr, csr.values, scales
        )
        return scales

    def _permuted(self, csr: Csr) -> Csr:
        return self._permutation.apply(csr) if self._permutation else csr
