"""What a solver is given as A: a stored matrix, an operator, or this rank's rows of a matrix."""

from dataclasses import dataclass
from typing import Any

from krylovgpu import backends
from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Coupling, SharedMatrix
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.matrices import StoredMatrix
from krylovgpu.inputs.operators import UserFunction, is_linear_operator
from krylovgpu.preconditioners.supplied import Supplied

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


def read(A: Any) -> Given:
    if isinstance(A, SharedMatrix):
        return StoredMatrix.block_of(A)
    return UserFunction("A", A) if is_linear_operator(A) or callable(A) else StoredMatrix("A", A)


def choose_backend(device: str, system: Given, preconditioner: Supplied) -> Backend:
    if preconditioner.device is not None:
        backend = backends.choose(device, preconditioner.device, entries=0)
        if backend.name != preconditioner.device:
            raise InputError(
                f"the preconditioner was built on {preconditioner.device}, but device={device!r}; "
                "build it on the same device"
            )
        return backend
    home = system.home if system.home != "cpu" else preconditioner.home or "cpu"
    if isinstance(system, UserFunction):
        return backends.choose(device, home, entries=0)
    # Size alone never moves a user's function to a GPU, where it may not work.
    entries = 0 if preconditioner.home else system.entries_to_choose_by
    return backends.choose(device, home, entries, system.place_on_node)
