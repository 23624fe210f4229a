"""Whatever a user passes as `preconditioner=`, as options."""

from typing import Any

from krylovgpu import backends
from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import solve_methods
from krylovgpu.inputs.foreign import library_of
from krylovgpu.inputs.functions import UserFunction, is_function
from krylovgpu.inputs.matrices import CheckedMatrix, StoredMatrix, in_type
from krylovgpu.inputs.options import refuse_complex
from krylovgpu.operators.built import Built
from krylovgpu.operators.converted import converted
from krylovgpu.operators.diagonal import Identity
from krylovgpu.operators.given import Function, Stored
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.options import Options

_NAME = "the preconditioner"


def as_options(given: Any) -> Options:
    if isinstance(given, Options):
        return given
    if isinstance(given, type):
        example = f"{given.__name__}()" if issubclass(given, Options) else "one, as in IC0()"
        raise InputError(f"preconditioner must be an object, not a class: write {example}")
    if given is None or isinstance(given, Built) or is_function(given):
        return _Supplied(given)
    if hasattr(given, "solve") and not library_of(given.__class__):  # PyTorch keeps a stub of it
        raise InputError(f"pass the method of this {type(given).__name__}: preconditioner=it.solve")
    if hasattr(given, "shape"):
        return _Supplied(StoredMatrix(_NAME, given))
    raise InputError(
        "preconditioner must be options such as kg.IC0(), a built preconditioner, a solver, a "
        f"LinearOperator, a callable or a matrix that approximates A⁻¹, not {given!r}"
    )


def choose_backend(device: str, A: StoredMatrix | UserFunction, M: Options) -> Backend:
    if M._borrowed:
        backend = backends.choose(device, M._borrowed.device, entries=0)
        if backend.name != M._borrowed.device:
            raise InputError(
                f"the preconditioner was built on {M._borrowed.device}, but device={device!r}; "
                "build it on the same device"
            )
        return backend
    home = A.home if A.home != "cpu" else M._home or "cpu"
    if isinstance(A, UserFunction):
        return backends.choose(device, home, entries=0)
    # Size alone never moves a user's function to a GPU, where it may not work.
    return backends.choose(device, home, 0 if M._home else A.entries_to_choose_by, A.rank_on_node)


class _Supplied(Options):
    """For one solver. The first set-up checks what was given, and later ones use that again."""

    _follows_updates = False

    def __init__(self, given: Any) -> None:
        self._given = given

    @property
    def _borrowed(self) -> Built | None:
        return self._given if isinstance(self._given, Built) else None

    @property
    def _home(self) -> str | None:
        is_own = isinstance(self._given, UserFunction) or (
            not self._borrowed and is_function(self._given)
        )
        return solve_methods.home_of(self._given) if is_own else None

    def _operator(
        self, backend: Backend, A: Csr | UserFunction, dtype: DType, may_reduce: bool = False
    ) -> Operator:
        given = self._given
        if given is None:
            return Identity(backend, A.n, dtype)
        if isinstance(given, Built):
            operator = converted(given._as_preconditioner(), dtype)
        elif isinstance(given, StoredMatrix):
            refuse_complex(_NAME, given.dtype, dtype)
            self._given = given = CheckedMatrix(given.to_csr(backend).copy(), given.home)
            operator = Stored(backend, in_type(backend, _NAME, given.to_csr(backend), dtype))
        else:
            if not isinstance(given, UserFunction):
                self._given = given = solve_methods.as_function(_NAME, given, A.n)
                given.dtype = dtype if given.dtype is None else given.dtype  # before any promotion
            operator = Function(backend, given, dtype)
        if operator.n != A.n:
            raise InputError(f"{_NAME} has {operator.n} rows, but the system has {A.n}")
        return operator
