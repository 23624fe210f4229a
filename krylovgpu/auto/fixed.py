"""What the user has fixed of the method: the solver, the preconditioner, both or neither."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.solvers import BY_NAME, Krylov, Solver
from krylovgpu.solvers.krylov import PRECONDITIONER_NAMES, named_preconditioner

AUTO = "auto"


@dataclass(frozen=True)
class Fixed:
    method: Krylov | None
    preconditioner: Any
    has_preconditioner: bool  # `None` is a choice too

    @classmethod
    def read(cls, solver: Any, preconditioner: Any) -> "Fixed":
        is_open = _is_auto("preconditioner", preconditioner, PRECONDITIONER_NAMES)
        if isinstance(solver, Krylov):
            return cls(
                solver,
                solver.preconditioner if is_open else named_preconditioner(preconditioner),
                True,
            )
        M = None if is_open else named_preconditioner(preconditioner)
        if solver is None or _is_auto("solver", solver, tuple(BY_NAME)):
            return cls(None, M, not is_open)
        kind: Any
        kind, own = (solver.func, solver.keywords) if isinstance(solver, partial) else (solver, {})
        for name in own.keys() & {"preconditioner", *Solver._defaults()}:
            raise InputError(f"give {name} to kg.solve itself, which would override that in solver")
        return cls(Krylov(kind, **own), M, not is_open)

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those keywords of any solver that differ from their defaults, over the method's own."""
        defaults = Solver._defaults()
        own = (
            {k: v for k, v in self.method._options.items() if k in defaults} if self.method else {}
        )
        return own | {k: v for k, v in given.items() if not options.is_default(v, defaults[k])}

    def keywords(self) -> dict[str, Any]:
        """What `read` would make this of."""
        method, solver = self.method, None
        if method:
            own = {k: v for k, v in method._options.items() if k not in Solver._defaults()}
            solver = partial(method.solver, **own)
        M = self.preconditioner if self.has_preconditioner else AUTO
        return {"solver": solver, "preconditioner": M}

    def require_alike(self, ranks: Ranks, hints: Iterable[str]) -> None:
        """In all that a choice depends on."""
        method = self.method and self.method._shared_settings()
        kind = self.has_preconditioner, self.is_whole or type(self.preconditioner).__name__
        ranks.require_alike(
            "the method, the kind of preconditioner or the hints", (method, kind, *hints)
        )

    @property
    def is_whole(self) -> bool:
        return self.method is not None and self.has_preconditioner

    @property
    def needs_hermitian(self) -> str:
        """The name of the method, if it does."""
        kind = self.method and self.method.solver
        return kind.__name__ if kind and kind._needs_hermitian else ""


def _is_auto(what: str, given: Any, names: tuple[str, ...]) -> bool:
    return isinstance(given, str) and options.choice(what, given.lower(), [AUTO, *names]) == AUTO
