"""A preconditioner that has been set up, as users hold it."""

import threading
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from krylovgpu import backends
from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.commits import carry_out
from krylovgpu.backends.protocol import Apply
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, in_type
from krylovgpu.inputs.options import flag
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.inputs.vectors import Vectors, power_of_two_near
from krylovgpu.operators.built import Built
from krylovgpu.operators.converted import converted
from krylovgpu.operators.operator import Operator
from krylovgpu.sparse.algebra import diagonal_block

if TYPE_CHECKING:
    from krylovgpu.preconditioners.options import Preconditioner


class BuiltPreconditioner(Built):
    """An approximate inverse of one matrix: ``M @ r``.

    It serves as `preconditioner=` in krylovgpu and as `M=` in SciPy's and CuPy's solvers.

    Attributes
    ----------
    shape : tuple of int
        That of the matrix.
    dtype : numpy.dtype
        The value type of the matrix.
    device : str
        ``"cpu"`` or ``"cuda:N"``.
    notes : tuple of str
        Each remedy that was applied for the user.
    """

    def __init__(self, options: "Preconditioner", A: Any, device: str, check: bool) -> None:
        with ranks_of(A).agreeing():
            given = StoredMatrix.of(A)
            if not options._spans(ranks_of(A)) or options._is_pointwise:
                given = _own_block(given)
            self._backend = backend = given.backend(device)
            self._options, self._home, self._check = options, given.home, flag("check", check)
            with backend.active():
                self._csr = given.to_csr(backend).copy()
                self._check_symmetry(self._csr)
                self._hold(options._operator(backend, self._csr, given.dtype), threading.RLock())

    def _hold(self, operator: Operator, lock: Any) -> None:
        self._operator, self._lock, self._ranks = operator, lock, operator.ranks
        self.device, self.dtype = operator.backend.name, operator.dtype
        self.shape = (operator.n, operator.n)
        # For each direction: what it was bound for, the operator, and its function.
        self._bound: dict[bool, tuple[object, Operator, Apply]] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return self._operator.notes

    def matvec(self, r: Any) -> Array:
        """Apply to a vector or an ``(n, k)`` block; the answer has the library and shape of `r`."""
        return self._apply(r, is_adjoint=False)

    __matmul__ = matmat = matvec

    def rmatvec(self, r: Any) -> Array:
        """Apply the conjugate transpose, as SciPy's `bicg` does. The first call sets it up."""
        return self._apply(r, is_adjoint=True)

    def update(self, A: Any) -> None:
        """Take new values on the same pattern, or a part of it. On an error, nothing changes."""
        backend = self._backend
        with self._lock, backend.active():
            A = ranks_of(self._csr).shared_alike(A) if self._csr.halo else A
            with ranks_of(A).agreeing():
                given = StoredMatrix.of(A)
                csr = (given if self._csr.halo else _own_block(given)).on_pattern(
                    backend, self._csr
                )
                self._check_symmetry(csr)
                csr = in_type(backend, "A", csr, self.dtype)
                commit = self._operator.stage(csr)
            carry_out(commit, partial(self._keep_values, csr))

    def _keep_values(self, csr: Csr) -> None:
        self._csr.values[:] = csr.values
        self._csr, self._updates = self._csr.with_values(self._csr.values), self._updates + 1

    def _apply(self, r: Any, is_adjoint: bool) -> Array:
        backend, operator, ranks = self._backend, self._operator, self._ranks
        with self._lock, ranks.agreeing(), backend.active():
            given = Vectors.checked("r", r, self.shape[0])
            ranks.require_alike("the number of columns in r", (given.count, is_adjoint))
            dtype = np.result_type(self.dtype, *ranks.gather(given.dtype))
            key = (dtype, self._updates if is_adjoint else operator.revision)
            if is_adjoint not in self._bound or self._bound[is_adjoint][0] != key:
                operator = converted(operator.adjoint() if is_adjoint else operator, dtype)
                self._bound[is_adjoint] = key, operator, operator.bind()
            columns, apply = given.columns(backend, dtype), self._bound[is_adjoint][2]
            results = backend.xp.empty_like(columns)
            for column, result in zip(columns, results, strict=True):
                if operator.rounds:  # solvers hand over a size near 1; others may not
                    unit = power_of_two_near(
                        ranks.max(float(abs(column).max()) if len(column) else 0)
                    )
                    apply(column / unit, result)
                    result *= unit
                else:
                    apply(column, result)
            return given.like(backend, results)

    def _check_symmetry(self, csr: Csr) -> None:
        if self._check and self._options._needs_hermitian:
            require_hermitian(self._backend, "A", csr, type(self._options).__name__)

    def _as_preconditioner(self) -> Operator:
        return self._operator

    def _recipe(self) -> Callable[[], Any]:
        A = CheckedMatrix(self._csr.copy(), self._home)
        return partial(self._options.build, A, self.device, check=self._check)

    def __repr__(self) -> str:
        return f"<{self._operator.label} of {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"


def _own_block(given: StoredMatrix) -> StoredMatrix:
    """Of a rank's rows, the diagonal block."""
    if not given.halo:
        return given
    host, block = backends.get("cpu"), copy(given)
    assert isinstance(block, CheckedMatrix)
    block._csr, block.halo = diagonal_block(host, given.to_csr(host)), None
    return block
