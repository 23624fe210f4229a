"""The system and its preconditioner in one value type, and in the order that the latter wants."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend, Matrix, Operator, StoredOperator
from krylovgpu.inputs.matrices import in_type
from krylovgpu.inputs.operators import MatrixFree
from krylovgpu.preconditioners.inverse import in_callers_order
from krylovgpu.preconditioners.supplied import Supplied
from krylovgpu.solvers.driver.reduced import Complement
from krylovgpu.solvers.driver.system import System
from krylovgpu.sparse.ordering import Reordering


class Arranged:
    """Making one and staging an update involve no other rank.

    With `may_condense`, `M` may be for a Schur complement, which is then `complement`.
    """

    def __init__(
        self,
        backend: Backend,
        system: System,
        dtype: DType,
        preconditioner: Supplied,
        may_condense: bool,
    ) -> None:
        self._backend, self._dtype, source = backend, dtype, system.local
        self.updates = 0
        self._A: Matrix | MatrixFree
        self._reordering = None
        self.complement: Complement | None = None
        self.scales: Array = None  # the largest magnitude in each row of a stored matrix
        if isinstance(source, Csr):
            csr = in_type(backend, "A", source, dtype)
            if may_condense and system.coupling is None and preconditioner.set_up_condensed:
                self.M = M = preconditioner.set_up_condensed(backend, csr)
            else:
                self.M = M = preconditioner.set_up(backend, csr, dtype)
            if M.order is not None:
                self._reordering = M.reordering or Reordering(backend, csr, M.order)
            permuted = self._permuted(csr)
            self._A = backend.matrix(permuted)
            self.complement = Complement(backend, permuted, M.condensed) if M.condensed else None
            self._unrounded = self._keep_unrounded(source)
            self.scales = self._row_scales(permuted, system)
        else:
            self.M = in_callers_order(backend, preconditioner.set_up(backend, None, dtype), dtype)
            self._A, self._unrounded = MatrixFree(backend, source, dtype), None
        self._coupling, self._whole = system.coupling, self._coupled(system)

    @property
    def operator(self) -> Operator:
        return self._whole(self._A)

    @property
    def exact_operator(self) -> Operator:
        """With the caller's own values, for true residuals."""
        return self._whole(self._unrounded or self._A)

    def multiply_magnitudes(self, x: Array, y: Array) -> None:
        """``y = |A| |x|``, for a stored matrix."""
        cast(StoredOperator, self.exact_operator).multiply_magnitudes(x, y)

    @property
    def takes_blocks(self) -> bool:
        return not isinstance(self._A, MatrixFree) and self._coupling is None

    @property
    def revision(self) -> int:
        """It rises when an update has replaced something that an engine holds."""
        return self.M.revision + (self.updates if self._coupling else 0)

    def system(self) -> System:
        """The caller's system, with nothing rounded away."""
        if isinstance(self._A, MatrixFree):
            return System(self._A.function)
        csr = (self._unrounded or self._A).to_csr()
        return System(self._reordering.undo(csr) if self._reordering else csr, self._coupling)

    def pattern(self) -> System:
        """As `system`, perhaps without the values."""
        if isinstance(self._A, MatrixFree):
            return System(self._A.function)
        csr = self._reordering.pattern if self._reordering else self._A.to_csr(with_values=False)
        return System(csr, self._coupling)

    def inward(self, vector: Array) -> Array:
        """From the caller's numbering to the one in which the solver works."""
        return vector[self._reordering.order] if self._reordering else vector

    def outward(self, x: Array) -> Array:
        """An iterate in the caller's numbering and the value type."""
        x = x[self._reordering.position] if self._reordering else x
        return x.astype(self._dtype, copy=False)

    def stage(self, system: System) -> Commit:
        """Do all of an update that can fail, and return the rest."""
        A, source = self._A, system.local
        if isinstance(A, MatrixFree):
            return lambda: setattr(A, "function", source)
        assert isinstance(source, Csr)
        csr = in_type(self._backend, "A", source, self._dtype)
        permuted, unrounded = self._permuted(csr), self._keep_unrounded(source)
        whole, scales = self._coupled(system), self._row_scales(permuted, system)
        commits = [self.M.stage(permuted if self.M.reordering else csr)]
        if self.complement:
            commits.append(self.complement.stage(permuted))

        def commit() -> None:
            A.set_values(permuted)
            for commit_part in commits:
                commit_part()
            self._unrounded, self._coupling, self._whole = unrounded, system.coupling, whole
            self.scales[...] = scales
            self.updates += 1

        return commit

    def _coupled(self, system: System) -> Callable[[Any], Operator]:
        if system.coupling is None:
            return lambda block: block
        position = self._reordering.position if self._reordering else None
        return system.coupling.product(self._backend, self._dtype, position)

    def _row_scales(self, permuted: Csr, system: System) -> Array:
        backend, real = self._backend, np.finfo(self._dtype).dtype
        if system.coupling:
            scales = self.inward(backend.adopt(system.coupling.row_maxima(), real))
        else:
            scales = backend.xp.zeros(permuted.n, real)
        kernels = backend.row_kernels("residual", permuted, self._dtype)
        kernels.row_scales(permuted.indptr, permuted.values, scales)
        return scales

    def _keep_unrounded(self, source: Csr) -> Matrix | None:
        """True residuals need the caller's own values, where `dtype` cannot hold them."""
        if np.can_cast(source.dtype, self._dtype):
            return None
        return self._backend.matrix(self._permuted(source.astype(widened(self._dtype))))

    def _permuted(self, csr: Csr) -> Csr:
        return self._reordering.apply(csr) if self._reordering else csr
