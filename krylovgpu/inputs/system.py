"""What a solver is given as A: a stored matrix, an operator, or this rank's rows of a matrix."""

from copy import copy
from dataclasses import dataclass
from typing import Any

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Coupling, SharedMatrix
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.functions import UserFunction, is_function
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.properties import is_exactly_hermitian

Given = StoredMatrix | UserFunction


@dataclass(frozen=True)
class System:
    """The caller's values, checked. On several ranks, `local` is the diagonal block."""

    local: Csr | UserFunction
    coupling: Coupling | None = None

    @classmethod
    def of(cls, backend: Backend, A: Any, given: Given) -> "System":
        local = given.to_csr(backend) if isinstance(given, StoredMatrix) else given
        return cls(local, A._coupling if isinstance(A, SharedMatrix) else None)

    def with_values_of(self, backend: Backend, A: Any, dtype: Any) -> "System":
        given, old = read(A), self.local
        if isinstance(A, SharedMatrix) and self.coupling is None:
            raise InputError("update cannot swap a DistributedMatrix for a matrix on one process")
        if isinstance(given, StoredMatrix) and isinstance(old, Csr):
            local = given.on_pattern(backend, old)
            return System(local, self.coupling and A._coupling.on_pattern(self.coupling))
        if isinstance(given, UserFunction) and isinstance(old, UserFunction):
            function = UserFunction("A", A, old.n)
            options.refuse_complex("A", function.dtype or dtype, dtype)
            return System(function)
        raise InputError("update cannot swap a stored matrix and a LinearOperator")

    def adjoint(self, backend: Backend, is_taken_for_hermitian: bool) -> "System | None":
        """`None` if that is this system itself."""
        if self.coupling:
            raise InputError("a DistributedMatrix cannot be transposed; share out its transpose")
        if isinstance(self.local, UserFunction):
            return None if is_taken_for_hermitian else System(self.local.adjoint())
        if is_exactly_hermitian(backend, self.local):
            return None
        return System(backend.transpose(self.local).conjugated())


def read(A: Any) -> Given:
    """What has been read before is not checked again."""
    if isinstance(A, UserFunction):
        return copy(A)
    return UserFunction("A", A) if is_function(A) else StoredMatrix.block_of(A)
