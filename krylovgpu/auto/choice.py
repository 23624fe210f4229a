"""`Result.choice`: as a `Krylov` that is made when it is asked for, and as Python."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from krylovgpu.inputs.options import is_default
from krylovgpu.preconditioners import Preconditioner
from krylovgpu.solvers import Krylov


@dataclass(frozen=True)
class Choice:
    method: Krylov
    preconditioner: Any
    settings: dict[str, Any]

    def __call__(self) -> Krylov:
        return Krylov(
            self.method.solver, self.preconditioner, **self.method._options | self.settings
        )

    @property
    def is_plain(self) -> bool:
        M = self.preconditioner
        while isinstance(M, Krylov):
            M = M.preconditioner
        return M is None or isinstance(M, Preconditioner)


def as_python(value: Any, arrays: Mapping[str, str]) -> str:
    """An expression in `kg`. `arrays` has one for each option that holds an array, by its name."""
    if isinstance(value, tuple):
        return f"[{', '.join(as_python(item, arrays) for item in value)}]"
    if isinstance(value, Krylov):
        words = [repr(value.solver.__name__.lower())]
        words += [] if value.preconditioner is None else [as_python(value.preconditioner, arrays)]
        options = dict(value._options)
    elif isinstance(value, Preconditioner):
        every = [(field, getattr(value, field.name)) for field in fields(value)]
        words, options = [], {f.name: own for f, own in every if not is_default(own, f.default)}
    else:
        return repr(value)
    if "near_nullspace" in options and "coordinates" in arrays:
        order = "" if options.get("interleaved", True) else ", interleaved=False"
        arrays = {"near_nullspace": f"kg.rigid_body_modes({arrays['coordinates']}{order})"}
    for name, own in options.items():
        is_array = name in arrays and not isinstance(own, str | None)
        words.append(f"{name}={arrays[name] if is_array else as_python(own, arrays)}")
    return f"kg.{type(value).__name__}({', '.join(words)})"
