"""Whatever a user passes as `preconditioner=`, behind one interface."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Apply, Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.matrices import StoredMatrix, in_type
from krylovgpu.inputs.operators import UserFunction, is_linear_operator
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.inputs.solve_methods import as_function
from krylovgpu.preconditioners.base import BuiltPreconditioner, Preconditioner
from krylovgpu.preconditioners.inverse import Inverse

_NAME = "the preconditioner"


@dataclass(frozen=True)
class Supplied:
    """`set_up(backend, csr, dtype)` gives the inverse; `csr` is `None` for a matrix-free system."""

    set_up: Callable[[Backend, Csr | None, DType], Inverse]
    needs_hermitian: str = ""  # the name of who does
    device: str | None = None  # where it must run
    home: str | None = None  # where a user's function is known, or assumed, to work
    lock: AbstractContextManager[Any] = nullcontext()  # noqa: RUF009
    set_up_condensed: Callable[[Backend, Csr], Inverse] | None = None


def interpret(given: Any, n: int, dtype: DType) -> Supplied:
    """`dtype` is the system's value type, before any promotion."""
    if given is None:
        return Supplied(lambda backend, csr, dtype: _Identity())
    if isinstance(given, Preconditioner):
        name = type(given).__name__ if given._needs_hermitian else ""
        return Supplied(
            partial(_from_options, given),
            needs_hermitian=name,
            set_up_condensed=given._set_up_condensed,
        )
    if isinstance(given, BuiltPreconditioner):
        _require_size(given.shape[0], n)
        return Supplied(
            lambda backend, csr, dtype: given._borrow(dtype), device=given.device, lock=given._lock
        )
    if isinstance(given, type):
        example = f"{given.__name__}()" if issubclass(given, Preconditioner) else "one, as in IC0()"
        raise InputError(f"preconditioner must be an object, not a class: write {example}")
    if is_linear_operator(given) or callable(given):
        function = as_function(_NAME, given, n)
        if function.dtype is None:
            function.dtype = dtype
        return Supplied(lambda backend, csr, dtype: _Own(backend, function), home=function.home)
    if hasattr(given, "solve") and not library_of(given.__class__):  # PyTorch keeps a stub of it
        raise InputError(f"pass the method of this {type(given).__name__}: preconditioner=it.solve")
    if hasattr(given, "shape"):
        matrix = StoredMatrix(_NAME, given)
        _require_size(matrix.n, n)
        refuse_complex(_NAME, matrix.dtype, dtype)
        return Supplied(_ExplicitInverse(matrix).set_up)
    raise InputError(
        "preconditioner must be options such as kg.IC0(), a built preconditioner, a "
        f"LinearOperator, a callable or a matrix that approximates A⁻¹, not {given!r}"
    )


def _require_size(size: int, n: int) -> None:
    if size != n:
        raise InputError(f"{_NAME} has {size} rows, but the system has {n}")


def _from_options(
    given: Preconditioner, backend: Backend, csr: Csr | None, dtype: DType
) -> Inverse:
    if csr is None:
        raise InputError(
            f"{given!r} needs the entries of A, and a LinearOperator has none. Build it from a "
            f"stored approximation of A: preconditioner=kg.{given!r}.build(approximation)"
        )
    return given._set_up(backend, csr)


class _Identity(Inverse):
    pointwise = True

    def apply(self, r: Array, z: Array) -> None:
        z[...] = r

    def bind(self, width: int) -> Apply:
        return self.apply


class _Own(Inverse):
    capturable = False

    def __init__(self, backend: Backend, function: UserFunction) -> None:
        self._backend, self._function = backend, function
        self.label, self.notes = function.label, function.notes
        self.rounds = not function.is_linear  # which turns GMRES flexible

    def apply(self, r: Array, z: Array) -> None:
        self._function.apply(self._backend, r, z, r.dtype)


class _ExplicitInverse:
    """Keeps its own copy from the first set-up on, for the promoted ones."""

    def __init__(self, matrix: StoredMatrix) -> None:
        self._source: StoredMatrix | Csr = matrix

    def set_up(self, backend: Backend, csr: Csr | None, dtype: DType) -> Inverse:
        if isinstance(self._source, StoredMatrix):
            self._source = self._source.to_csr(backend).copy()
        return _Product(backend, in_type(backend, _NAME, self._source, dtype))


class _Product(Inverse):
    label = "matrix"

    def __init__(self, backend: Backend, csr: Csr) -> None:
        self._matrix = backend.matrix(csr)

    def apply(self, r: Array, z: Array) -> None:
        self._matrix.multiply(r, z)

    def bind(self, width: int) -> Apply:
        return self.apply
