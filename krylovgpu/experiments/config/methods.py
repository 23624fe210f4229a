"""The `solvers` and `preconditioners` of a config, and the entries that nest in the latter."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal

from numpy.typing import ArrayLike

from krylovgpu import preconditioners, solvers
from krylovgpu.auto import AUTO, Auto
from krylovgpu.auto.hints import Hints
from krylovgpu.backends.arrays import VALUE_TYPES
from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.config.durations import TIME_LIMIT
from krylovgpu.experiments.config.options import Option, options_of
from krylovgpu.experiments.config.sweeps import NONE, Choice, Sweep, Swept, read_options
from krylovgpu.preconditioners.options import Options

MOST_NESTED = 8  # entries inside one another

_SET_BY_THE_EXPERIMENT = ("A", "preconditioner", "device")
_TYPE_NAME: Any = Literal[tuple(dtype.name for dtype in VALUE_TYPES)]
_DTYPE = Option("dtype", _TYPE_NAME | None, None)
HINTS = {
    name: options_of(Auto)[name] for name in ("coordinates", "block_size", "fields", "gradient")
}
OWN = "own"  # in the place of a file, the coordinates that the gallery has for a problem
_COORDINATES: Any = ArrayLike | Literal["own"] | None
HINT_KEYS = HINTS | {"coordinates": Option("coordinates", _COORDINATES, None)}
_INNER = {"preconditioner": Option("preconditioner", Options | None, None)}


def solver_options(solver: Callable[..., Any] = solvers.Solver) -> dict[str, Option]:
    """By default, those that all solvers share, which may also stand at the top level."""
    options = options_of(solver) | {"dtype": _DTYPE}
    return {name: option for name, option in options.items() if name not in _SET_BY_THE_EXPERIMENT}


def method_options(name: str) -> dict[str, Option]:
    """Of the solver, inner solve or preconditioner of that name."""
    if name == AUTO:
        return solver_options() | HINT_KEYS
    if name in solvers.BY_NAME:
        return _INNER | solver_options(solvers.BY_NAME[name])
    return options_of(preconditioners.BY_NAME.get(name, _no_preconditioner))


def read_solvers(node: Node, shared: Mapping[str, Swept]) -> Iterator[Sweep]:
    inherited = {name: swept._replace(quiet=True) for name, swept in shared.items()}
    # The base class has the options that all solvers share.
    by_name = {AUTO: solvers.Solver, **solvers.BY_NAME}
    for entry in node.each():
        for name in _types(entry, "solver", by_name):
            options = solver_options(by_name[name]) | (HINT_KEYS if name == AUTO else {})
            entry.allow_keys(name, ["type", "name", *options, TIME_LIMIT])
            given = inherited | read_options(entry, options)
            in_order = {option: given[option] for option in options if option in given}
            kind = _any_solver if name == AUTO else by_name[name]
            yield Sweep(entry, "type", name, name, kind, options, in_order)


def read_preconditioners(node: Node, level: int = 1) -> list[Sweep]:
    if level > MOST_NESTED and not node.is_null:  # a resolved config ends each nest with a null
        raise node.error(f"preconditioners nest deeper than the limit of {MOST_NESTED} levels.")
    by_name: dict[str, Any] = {NONE: _no_preconditioner}
    by_name |= {AUTO: _any_preconditioner} if level == 1 else {}
    by_name |= {**preconditioners.BY_NAME, "krylov": solvers.Krylov, **solvers.BY_NAME}
    # Once for all of an entry's types, or the work would multiply at each level.
    read_nested = cache(partial(read_preconditioners, level=level + 1))
    sweeps = []
    for entry in node.each():
        for typed in _types(entry, "preconditioner", by_name):
            keys = ["type", "name", "solver"] if typed == "krylov" else ["type", "name"]
            for name in _inner_solvers(entry) if typed == "krylov" else [typed]:
                kind, options = by_name[name], {} if name == AUTO else method_options(name)
                entry.allow_keys(name, [*keys, *options, *[TIME_LIMIT] * (level == 1)])
                given = read_options(entry, options, read_nested)
                sweeps.append(Sweep(entry, "type", name, name, kind, options, given))
    return sweeps


def _any_solver(
    block_size: int | None = None, coordinates: str | None = None, **options: Any
) -> None:
    """It only judges the values, of which arrays are left out."""
    Hints(block_size=block_size)
    solvers.Krylov(**options)


def _no_preconditioner() -> None:
    return None


def _any_preconditioner() -> str:
    return AUTO


ANY_PRECONDITIONER = Choice("type", AUTO, _any_preconditioner, {}, {}, None, AUTO)


def _types(entry: Node, what: str, names: Mapping[str, Any]) -> list[str]:
    kinds = entry if entry.entries is None else entry.get("type")
    if kinds is None:
        example = next((key for key in entry.entries or () if key in names), "NAME")
        raise entry.error(
            f"a {what} with options needs the key 'type', as in {{type: {example}, ...}}."
        )
    return [
        NONE if kind.is_null and NONE in names else kind.as_name(what, names)
        for kind in kinds.each()
    ]


def _inner_solvers(entry: Node) -> list[str]:
    """``{type: krylov, solver: cg}`` is ``{type: cg}``; the default is that of `Krylov`."""
    named = entry.get("solver")
    return (
        [each.as_name("solver", solvers.BY_NAME) for each in named.each()] if named else ["gmres"]
    )
