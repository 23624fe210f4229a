"""What the user has fixed of the method: the solver, the preconditioner, both or neither."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from krylovgpu import preconditioners, solvers
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.solvers import Solver

Method: TypeAlias = Callable[..., Solver]  # a solver class, or a `partial` of one

AUTO = "auto"


def class_of(method: Method) -> Any:
    return method.func if isinstance(method, partial) else method


@dataclass(frozen=True)
class Fixed:
    method: Method | None
    preconditioner: Any
    has_preconditioner: bool  # `None` is a choice too

    @classmethod
    def read(cls, solver: Any, preconditioner: Any) -> "Fixed":
        method = _read_solver(solver)
        if not isinstance(preconditioner, str):
            return cls(method, preconditioner, True)
        by_name = preconditioners.BY_NAME
        name = options.choice("preconditioner", preconditioner.lower(), [AUTO, "none", *by_name])
        return cls(method, by_name[name]() if name in by_name else None, name != AUTO)

    @property
    def needs_hermitian(self) -> str:
        """The name of the method, if it does."""
        kind = self.method and class_of(self.method)
        return kind.__name__ if kind and kind._needs_hermitian else ""


def _read_solver(given: Any) -> Method | None:
    if given is None:
        return None
    if isinstance(given, str):
        return solvers.BY_NAME.get(
            options.choice("solver", given.lower(), [AUTO, *solvers.BY_NAME])
        )
    kind = class_of(given)
    if not (isinstance(kind, type) and issubclass(kind, Solver)):
        raise InputError(
            f"solver must be a class such as kg.CG, or a name such as 'cg', not {given!r}"
        )
    for name in getattr(given, "keywords", ()):
        if name in inspect.signature(Solver).parameters:
            raise InputError(f"give {name} to kg.solve itself, which would override that in solver")
    return given
