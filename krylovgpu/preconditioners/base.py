"""The two public forms of a preconditioner: its options, and the operator built from them."""

import threading
from abc import ABC, abstractmethod
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.commits import carry_out
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import StoredMatrix, in_type
from krylovgpu.inputs.properties import require_hermitian
from krylovgpu.inputs.vectors import Vectors, power_of_two_near
from krylovgpu.preconditioners.inverse import Inverse, Wrapper, in_callers_order

Precision: TypeAlias = Literal["auto", "full", "single"]


class Preconditioner(ABC):
    """Immutable options. Pass them to a solver, or `build` an operator from them."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _needs_hermitian: ClassVar[bool] = False

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> "BuiltPreconditioner":
        """Set up for the stored matrix `A`. ``check=False`` skips the test for symmetry."""
        return BuiltPreconditioner(self, A, device, check)

    @abstractmethod
    def _set_up(self, backend: Backend, csr: Csr) -> Inverse: ...

    def _set_up_condensed(self, backend: Backend, csr: Csr) -> Inverse:
        """For a solver that can take an inverse with `condensed` unknowns."""
        return self._set_up(backend, csr)

    def __repr__(self) -> str:
        positional_first = sorted(fields(self), key=lambda field: field.kw_only is True)
        settings = ((field, getattr(self, field.name)) for field in positional_first)
        changed = (
            f"{field.name}={value!r}"
            for field, value in settings
            if value is not field.default and not (np.isscalar(value) and value == field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"


class BuiltPreconditioner:
    """An approximate inverse of one matrix: ``M @ r``.

    It serves as `preconditioner=` in krylovgpu and as `M=` in SciPy's and CuPy's solvers.

    Attributes
    ----------
    shape, dtype, device
    notes : tuple of str
        Each remedy that was applied for the user.
    """

    _adapted: tuple[Any, ...] = ()  # the last inverse and value type, and the adapter for them

    def __init__(self, settings: Preconditioner, A: Any, device: str, check: bool) -> None:
        with ranks_of(A).agreeing():
            self._build(settings, StoredMatrix.block_of(A), device, check)

    def _build(
        self, settings: Preconditioner, given: StoredMatrix, device: str, check: bool
    ) -> None:
        self._backend = backend = given.backend(device)
        self._home = given.home
        self._settings = settings
        self._checks_symmetry = options.flag("check", check) and settings._needs_hermitian
        self._lock: Any = threading.RLock()  # held by whoever is using the inverse's buffers
        self.device, self.shape, self.dtype = backend.name, (given.n, given.n), given.dtype
        with backend.active():
            csr = given.to_csr(backend).copy()
            self._check_symmetry(csr)
            self._inverse = settings._set_up(backend, csr)
        self._csr, self._settings = csr, self._inverse.settings or settings
        self._adjoint: Inverse | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return self._inverse.notes

    def matvec(self, r: Any) -> Array:
        """Apply to a vector or an ``(n, k)`` block; the answer has the library and shape of `r`."""
        with self._lock, self._backend.active():
            return self._apply(self._inverse, r)

    __matmul__ = matmat = matvec

    def rmatvec(self, r: Any) -> Array:
        """Apply the conjugate transpose, as SciPy's `bicg` does. The first call sets it up."""
        with self._lock, self._backend.active():
            return self._apply(self._transposed(), r)

    def update(self, A: Any) -> None:
        """Take new values on the same pattern, or a part of it. On an error, nothing changes."""
        backend = self._backend
        with self._lock, backend.active():
            with ranks_of(A).agreeing():
                csr = StoredMatrix.block_of(A).on_pattern(backend, self._csr)
                self._check_symmetry(csr)
                csr = in_type(backend, "A", csr, self.dtype)
                commit = self._inverse.stage(self._inverse.staged(csr))
            carry_out(commit, partial(self._keep_values, csr))

    def _keep_values(self, csr: Csr) -> None:
        self._csr.values[:], self._adjoint = csr.values, None

    def _transposed(self) -> Inverse:
        self._adjoint = self._adjoint or self._inverse.adjoint()
        if self._adjoint is None:
            adjoint = self._backend.transpose(self._csr).conjugated()
            self._adjoint = self._settings._set_up(self._backend, adjoint)
        return self._adjoint

    def _apply(self, inverse: Inverse, r: Any) -> Array:
        given, backend = Vectors.checked("r", r, self.shape[0]), self._backend
        dtype = np.promote_types(self.dtype, given.dtype)
        rounds = inverse.rounds and self.shape[0] > 0
        if self._adapted[:2] != (inverse, dtype):
            adapter = in_callers_order(backend, self._borrow(dtype, inverse), dtype)
            self._adapted = (inverse, dtype, adapter)
        inverse = self._adapted[2]
        columns = given.columns(backend, dtype)
        results = backend.xp.empty_like(columns)
        for column, result in zip(columns, results, strict=True):
            if rounds:  # solvers hand over vectors of a size near 1, and other callers may not
                unit = power_of_two_near(float(abs(column).max()))
                inverse.apply(column / unit, result)
                result *= unit
            else:
                inverse.apply(column, result)
        return given.like(backend, results)

    def _check_symmetry(self, csr: Csr) -> None:
        if self._checks_symmetry:
            require_hermitian(self._backend, "A", csr, type(self._settings).__name__)

    def _borrow(self, dtype: DType, inverse: Inverse | None = None) -> Inverse:
        """This preconditioner for vectors of `dtype`. It follows `update` here, and no other."""
        options.refuse_complex("the preconditioner", self.dtype, dtype)
        return _Borrowed(self._backend, inverse or self._inverse, self.shape[0], self.dtype, dtype)

    def __repr__(self) -> str:
        return f"<{self._inverse.label} of {self.shape[0]:,} rows, {self.dtype}, on {self.device}>"


class _Borrowed(Wrapper):
    def __init__(self, backend: Backend, inner: Inverse, n: int, own: DType, dtype: DType) -> None:
        self._backend, self._n, self._types, self.order = backend, n, (own, dtype), inner.order
        if own == dtype:
            self.pointwise, self.diagonal = inner.pointwise, inner.diagonal
        super().__init__(inner)

    def _around(self, inner: Apply, width: int) -> Apply:
        (own, dtype), xp = self._types, self._backend.xp
        if own == dtype:
            return inner
        given, result = (self._backend.vector_block(self._n, width, own) for _ in range(2))
        in_parts = widened(own) != widened(dtype)

        def apply(r: Array, z: Array) -> None:
            for source, target in [(r.real, z.real), (r.imag, z.imag)] if in_parts else [(r, z)]:
                xp.copyto(given, source)
                inner(given, result)
                xp.copyto(target, result)

        return apply
