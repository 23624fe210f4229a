"""What a solver is given as A: a stored matrix, an operator, or this rank's rows of a matrix."""

from copy import copy
from typing import Any

from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared import products
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.functions import UserFunction, is_function
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.properties import is_exactly_hermitian

Given = StoredMatrix | UserFunction
System = Csr | UserFunction  # the caller's values, checked and on a back end


def read(A: Any) -> Given:
    """What has been read before is not checked again."""
    if isinstance(A, UserFunction):
        return copy(A)
    return UserFunction("A", A) if is_function(A) else StoredMatrix.of(A)


def on_backend(backend: Backend, given: Given) -> System:
    return given.to_csr(backend) if isinstance(given, StoredMatrix) else given


def size_of(given: Given) -> int:
    """The rows on all ranks."""
    return given.halo.total if isinstance(given, StoredMatrix) and given.halo else given.n


def updated(backend: Backend, old: System, A: Any, dtype: DType) -> System:
    given = read(A)
    if isinstance(given, StoredMatrix) and isinstance(old, Csr):
        return given.on_pattern(backend, old)
    if isinstance(given, UserFunction) and isinstance(old, UserFunction):
        function = UserFunction("A", A, old.n)
        options.refuse_complex("A", function.dtype or dtype, dtype)
        return function
    raise InputError("update cannot swap a stored matrix and a LinearOperator")


def adjoint_of(backend: Backend, A: System, is_taken_for_hermitian: bool) -> System | None:
    """`None` if that is `A` itself."""
    if isinstance(A, UserFunction):
        return None if is_taken_for_hermitian else A.adjoint()
    return None if is_exactly_hermitian(backend, A) else products.adjoint(backend, A)
