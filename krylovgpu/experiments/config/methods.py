"""The `solvers` and `preconditioners` of a config."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from krylovgpu import preconditioners, solvers
from krylovgpu.auto import AUTO
from krylovgpu.backends.arrays import VALUE_TYPES
from krylovgpu.errors import DeviceError
from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.config.options import DataFile, Option, options_of
from krylovgpu.experiments.config.sweeps import Choice, Sweep, Swept, read_options

_SET_BY_THE_EXPERIMENT = ("A", "preconditioner", "device")
_TYPE_NAME: Any = Literal[tuple(dtype.name for dtype in VALUE_TYPES)]
_DTYPE = Option("dtype", _TYPE_NAME | None, None)
_ABSENT_DEVICE = "cuda:999999"


def solver_options(solver: Callable[..., Any] = solvers.Solver) -> dict[str, Option]:
    """By default, those that all solvers share, which may also stand at the top level."""
    options = options_of(solver) | {"dtype": _DTYPE}
    return {name: option for name, option in options.items() if name not in _SET_BY_THE_EXPERIMENT}


def read_solvers(node: Node, shared: Mapping[str, Swept]) -> list[Sweep]:
    inherited = {name: swept._replace(quiet=True) for name, swept in shared.items()}
    # The base class has the options that all solvers share.
    by_name: dict[str, Any] = {AUTO: solvers.Solver, **solvers.BY_NAME}
    sweeps = _read_entries(node, "solver", by_name, solver_options, inherited)
    return [replace(sweep, check=_check_solver) for sweep in sweeps]


def read_preconditioners(node: Node) -> list[Sweep]:
    by_name: dict[str, Any] = {"none": _no_preconditioner, AUTO: _any_preconditioner}
    by_name |= preconditioners.BY_NAME
    sweeps = _read_entries(node, "preconditioner", by_name, options_of, {})
    return [replace(sweep, check=_construct) for sweep in sweeps]


def _no_preconditioner() -> None:
    return None


def _any_preconditioner() -> str:
    return AUTO


ANY_PRECONDITIONER = Choice("type", AUTO, _any_preconditioner, {}, {}, None, AUTO)


def _read_entries(
    node: Node,
    what: str,
    by_name: Mapping[str, Callable[..., Any]],
    options_for: Callable[[Any], Mapping[str, Option]],
    inherited: Mapping[str, Swept],
) -> list[Sweep]:
    sweeps = []
    for entry in node.each():
        for kind in _types(entry, what, by_name):
            name = "none" if kind.is_null and "none" in by_name else kind.as_name(what, by_name)
            options = options_for(by_name[name])
            entry.allow_keys(name, ["type", "name", *options])
            given = {**inherited, **read_options(entry, options)}
            in_order = {option: given[option] for option in options if option in given}
            sweeps.append(Sweep(entry, "type", name, name, by_name[name], options, in_order))
    return sweeps


def _types(entry: Node, what: str, names: Mapping[str, Any]) -> list[Node]:
    if entry.entries is None:
        return [entry]
    if kind := entry.get("type"):
        return kind.each()
    example = next((key for key in entry.entries if key in names), "NAME")
    raise entry.error(
        f"a {what} with options needs the key 'type', as in {{type: {example}, ...}}."
    )


def _construct(choice: Choice, *arguments: Any, **keywords: Any) -> None:
    """Let the constructor judge the values; arrays are judged once there is a matrix."""
    plain = {k: v for k, v in choice.options.items() if not isinstance(v, DataFile)}
    choice.constructor(*arguments, **plain, **keywords)


def _check_solver(choice: Choice) -> None:
    # A solver checks its options before it turns to its device, so nothing is compiled.
    if choice.target == AUTO:
        choice = replace(choice, constructor=solvers.GMRES)
    with suppress(DeviceError):
        _construct(choice, np.eye(1), device=_ABSENT_DEVICE)
