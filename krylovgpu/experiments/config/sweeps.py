"""An entry of a config, which may hold lists of values, and the choices that it expands to."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from krylovgpu.errors import InputError
from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.config.durations import read_time_limit, resolved_time_limit
from krylovgpu.experiments.config.options import REQUIRED, DataFile, Option, Parts, ReadNested
from krylovgpu.experiments.names import Distinct, printable, suggestion
from krylovgpu.experiments.records import identity
from krylovgpu.solvers import Krylov, Solver

NONE = "none"


@dataclass(frozen=True)
class Choice:
    """One problem, solver or preconditioner, with one value for each option."""

    key: str  # "type", or a problem's source
    target: str | DataFile  # what the key names
    constructor: Callable[..., Any]
    options: dict[str, Any]  # those that differ from their defaults; a nested entry is a `Choice`
    defaults: dict[str, Any]
    name: str | None
    label: str
    title: str = ""  # the label without a name or options
    time_limit: float | None = None

    def settings(self) -> dict[str, Any]:
        """What tells this choice from all others, as an entry of a config."""
        named = {"name": self.name} if self.name else {}
        return as_json({self.key: self.target, **named, **self.options})

    @property
    def identity(self) -> str:
        return identity(self.settings())

    def resolved(self) -> dict[str, Any]:
        unset = {name: value for name, value in self.defaults.items() if name not in self.options}
        nested = {k: _resolved(v) for k, v in self.options.items() if _choices_in(v)}
        return self.settings() | nested | as_json(unset) | resolved_time_limit(self.time_limit)

    def files(self) -> list[DataFile]:
        values = [self.target, *self.options.values()]
        nested = [file for value in values for each in _choices_in(value) for file in each.files()]
        return [value for value in values if isinstance(value, DataFile)] + nested

    def arguments(self, with_files: bool = True) -> dict[str, Any]:
        """The options as Python takes them."""
        return {
            name: _argument(value, with_files)
            for name, value in self.options.items()
            if with_files or not isinstance(value, DataFile)
        }

    def made(self, with_files: bool = True) -> Any:
        """A preconditioner's options, or a solver's `Krylov`."""
        kind, arguments = self.constructor, self.arguments(with_files)
        if isinstance(kind, type) and issubclass(kind, Solver):
            return Krylov(kind, **arguments)
        return kind(**arguments)


def _choices_in(value: Any) -> list[Choice]:
    items = value if isinstance(value, tuple) else (value,)
    return [item for item in items if isinstance(item, Choice)]


def _resolved(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_resolved, value))
    return value.resolved() if isinstance(value, Choice) else value


def _argument(value: Any, with_files: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(_argument(item, with_files) for item in value)
    if isinstance(value, DataFile):
        return value.read()
    return value.made(with_files) if isinstance(value, Choice) else value


class Swept(NamedTuple):
    values: list[Any]  # a nested entry stands here as a `Sweep`, not yet expanded
    node: Node
    quiet: bool = False  # left out of labels unless it has several values

    @property
    def size(self) -> int:
        return _size(self.values)

    def expanded(self) -> Iterator[Any]:
        return _expanded(self.values)


def _size(values: list[Any]) -> int:
    counts = (math.prod(map(_size, v.places)) for v in values if isinstance(v, Parts))
    others = (v.count if isinstance(v, Sweep) else 1 for v in values if not isinstance(v, Parts))
    return sum(counts) + sum(others)


def _expanded(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Parts):
            yield from itertools.product(*map(_expanded, value.places))
        elif isinstance(value, Sweep):
            yield from (None if each.target == NONE else each for each in value.choices())
        else:
            yield value


@dataclass(frozen=True)
class Sweep:
    node: Node
    key: str
    target: str | DataFile
    title: str
    constructor: Callable[..., Any]
    options: Mapping[str, Option]
    given: Mapping[str, Swept]
    # By default the constructor judges the values; arrays are judged once there is a matrix.
    check: Callable[[Choice], object] = field(default=lambda choice: choice.made(with_files=False))

    def __post_init__(self) -> None:
        for name, option in self.options.items():
            if option.default is REQUIRED and name not in self.given:
                raise self.node.error(f"{self.title} needs the key {name!r}.")

    @cached_property
    def count(self) -> int:
        return math.prod(swept.size for swept in self.given.values())

    def choices(self) -> Iterator[Choice]:
        name, limit = name_of(self.node), read_time_limit(self.node)
        defaults = {k: o.default for k, o in self.options.items() if o.default is not REQUIRED}
        for values in itertools.product(*(swept.expanded() for swept in self.given.values())):
            given = dict(zip(self.given, values, strict=True))
            changed = {k: v for k, v in given.items() if v != self.options[k].default}
            labelled = {k: v for k, v in given.items() if self._is_in_label(k, v, name)}
            label = call_label(name or self.title, labelled)
            choice = Choice(
                self.key,
                self.target,
                self.constructor,
                changed,
                defaults,
                name,
                label,
                self.title,
                limit,
            )
            try:
                self.check(choice)
            except InputError as error:
                raise self._located(str(error), given) from None
            yield choice

    def _is_in_label(self, option: str, value: Any, name: str | None) -> bool:
        swept = self.given[option]
        if len(swept.values) > 1 or swept.size > 1:  # the first test is the cheap one
            return True
        is_plain = value == self.options[option].default or isinstance(value, DataFile)
        return not (name or swept.quiet or is_plain)

    def _located(self, message: str, given: dict[str, Any]) -> InputError:
        """A constructor's complaint, at the first option that it names."""
        culprit = next((word for word in re.findall(r"\w+", message) if word in given), None)
        if culprit is None:
            return self.node.error(f"{message}.")
        value, (values, node, _) = given[culprit], self.given[culprit]
        if len(values) == len(node.each()) and value in values:
            node = node.each()[values.index(value)]
        # Where an annotation says only `str`, the complaint is what lists the choices.
        offered = [word for word in re.findall(r"'(\w+)'", message) if word != value]
        return node.error(
            f"{message}.{suggestion(value, offered) if isinstance(value, str) else ''}"
        )


def read_options(
    node: Node, options: Mapping[str, Option], read_nested: ReadNested | None = None
) -> dict[str, Swept]:
    values = {name: node.get(name.casefold()) for name in options}
    return {k: Swept(options[k].values(at, read_nested), at) for k, at in values.items() if at}


def name_of(node: Node) -> str | None:
    name = node.get("name")
    return None if name is None or name.is_null else printable(name.as_text("a name"))


def call_label(title: str, options: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{name}={shown(value)}" for name, value in options.items())
    return printable(f"{title}({listed})" if listed else title)


def distinct(choices: Iterable[Choice]) -> list[Choice]:
    """Each choice once, under a label of its own."""
    unique: dict[str, Choice] = {}
    for choice in choices:
        unique.setdefault(choice.identity, choice)
    number = Distinct("{} #{}")
    return [replace(choice, label=number(choice.label)) for choice in unique.values()]


def shown(value: Any) -> str:
    if isinstance(value, tuple):
        is_shape = all(isinstance(item, int) for item in value)
        return "x".join(map(str, value)) if is_shape else f"[{', '.join(map(shown, value))}]"
    if isinstance(value, DataFile):
        return value.typed
    if isinstance(value, Choice):
        return value.label
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def as_json(value: Any) -> Any:
    if isinstance(value, Choice):
        return value.settings()
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else shown(value)
