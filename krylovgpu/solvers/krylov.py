"""A solver as a value: its method, preconditioner and options, before there is a matrix."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from krylovgpu import preconditioners
from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import options as checks
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.held import held, is_sparse
from krylovgpu.inputs.matrices import CheckedMatrix
from krylovgpu.inputs.vectors import as_array
from krylovgpu.operators.built import Built
from krylovgpu.operators.converted import converted
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.options import Options
from krylovgpu.preconditioners.supplied import as_options
from krylovgpu.solvers.driver.limits import Limits
from krylovgpu.solvers.driver.solver import Solver
from krylovgpu.solvers.driver.warm_start import MOST_SOLUTIONS
from krylovgpu.solvers.methods import BY_NAME

PRECONDITIONER_NAMES = ("none", *preconditioners.BY_NAME, "krylov", *BY_NAME)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Krylov(Options):
    """Describes a solver. `build` it for a matrix, or pass it as a preconditioner to GMRES.

    Parameters
    ----------
    solver : class or str
        Such as ``kg.CG`` or ``"cg"``.
    preconditioner : optional
        Whatever a solver takes, another `Krylov` included, or a name such as ``"amg"``.
    **options
        Any other keyword of that solver. Each is then an attribute.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A, b = kg.gallery.poisson((30, 30)), np.ones(900)
    >>> inner = kg.Krylov("cg", kg.Jacobi(), rtol=0.01)
    >>> inner
    Krylov('cg', Jacobi(), rtol=0.01)
    >>> kg.Krylov("gmres", inner, rtol=1e-10).build(A).solve(b).converged
    True
    """

    solver: type[Solver]
    preconditioner: Any
    _options: MappingProxyType[str, Any]  # those that differ from their defaults

    def __init__(
        self, solver: type[Solver] | str = "gmres", preconditioner: Any = None, **options: Any
    ) -> None:
        if isinstance(solver, str):
            solver = BY_NAME[checks.choice("solver", solver.lower(), BY_NAME)]
        if not (isinstance(solver, type) and issubclass(solver, Solver)):
            raise InputError(
                f"solver must be a class such as kg.CG, or a name such as 'cg', not {solver!r}"
            )
        as_options(preconditioner := named_preconditioner(preconditioner))
        defaults = solver._defaults()
        for name in options.keys() - defaults.keys():
            raise InputError(
                f"{solver.__name__} has no option {name!r}; it takes {', '.join(defaults)}"
            )
        every = defaults | options
        solver._check_own_options(every)
        Limits(0).overridden(*(every[name] for name in ("rtol", "atol", "maxiter", "norm")))
        checks.flag("check", every["check"])
        checks.count("warm_start", every["warm_start"], 0, MOST_SOLUTIONS)
        checks.value_type(every["dtype"], np.dtype(np.float32))
        changed = {name: _frozen(name, options[name]) for name in defaults if name in options}
        changed = {name: value for name, value in changed.items() if value != defaults[name]}
        vars(self).update(
            solver=solver, preconditioner=preconditioner, _options=MappingProxyType(changed)
        )

    def build(self, A: Any, device: str | None = None, **changes: Any) -> Solver:
        """Set the solver up for `A`. Any keyword of the solver replaces the one given here."""
        changes |= {"device": device} if device else {}
        return self.solver(A, **{"preconditioner": self.preconditioner, **self._options, **changes})

    @property
    def _borrowed(self) -> Built | None:
        return as_options(self.preconditioner)._borrowed

    @property
    def _home(self) -> str | None:
        return as_options(self.preconditioner)._home

    def _shared_settings(self) -> object:
        own = {name: value for name, value in self._options.items() if name != "device"}
        return self.solver.__name__, own | {"nullspace": "nullspace" in own}

    def _operator(
        self, backend: Backend, A: Csr | UserFunction, dtype: DType, may_reduce: bool = False
    ) -> Operator:
        own = np.result_type(self.dtype or dtype, np.complex64 if dtype.kind == "c" else np.float32)
        given = CheckedMatrix(A, backend.name) if isinstance(A, Csr) else A
        return converted(self.build(given, backend.name, dtype=own)._as_preconditioner(), dtype)

    def __getattr__(self, name: str) -> Any:
        defaults = {} if name.startswith("_") or not vars(self) else self.solver._defaults()
        if name not in defaults:
            raise AttributeError(f"Krylov has no option {name!r}")
        return self._options.get(name, defaults[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.solver, self.preconditioner, dict(self._options))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Krylov) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        M = self.preconditioner
        return self.solver, M if isinstance(M, Options) else id(M), *self._options.items()

    def __repr__(self) -> str:
        name = self.solver.__name__
        first = [repr(name.lower()) if BY_NAME.get(name.lower()) is self.solver else name]
        first += [] if self.preconditioner is None else [repr(self.preconditioner)]
        rest = [f"{name}={value!r}" for name, value in self._options.items()]
        return f"Krylov({', '.join(first + rest)})"


def named_preconditioner(given: Any) -> Any:
    """A name becomes the default options of that name, and a solver's an inner solve."""
    if not isinstance(given, str):
        return given
    name = checks.choice("preconditioner", given.lower(), PRECONDITIONER_NAMES)
    if name in preconditioners.BY_NAME:
        return preconditioners.BY_NAME[name]()
    return None if name == "none" else Krylov() if name == "krylov" else Krylov(name)


def _frozen(name: str, value: Any) -> Any:
    """A plain value that cannot change, and whose `repr` gives it back."""
    if name == "dtype" and value is not None:
        return np.dtype(value).name
    if value is None or isinstance(value, str) or is_sparse(value):  # which must not turn dense
        return held(name, value)
    plain = as_array(name, value).tolist()
    return (
        tuple(tuple(row) if isinstance(row, list) else row for row in plain)
        if np.ndim(value)
        else plain
    )


def _rebuilt(solver: type[Solver], preconditioner: Any, options: dict[str, Any]) -> Krylov:
    return Krylov(solver, preconditioner, **options)
