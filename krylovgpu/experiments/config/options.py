"""Options, derived from the signature and the annotations of whatever takes them."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin
from unicodedata import normalize

from numpy.typing import ArrayLike
from pydantic import ConfigDict, TypeAdapter, ValidationError

from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.names import suggestion
from krylovgpu.inputs.held import Matrix
from krylovgpu.io import read_matrix, read_vector
from krylovgpu.preconditioners.options import Options

REQUIRED = inspect.Parameter.empty

# Reads the value of an option that is annotated as a preconditioner, which is an entry itself.
ReadNested: TypeAlias = Callable[[Node], list[Any]]

_ARRAY_TYPES = {ArrayLike, *get_args(ArrayLike)} - {bool, int, float, complex, str, bytes}
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    complex: "a number",
    str: "a name",
    NoneType: "none",
}


@dataclass(frozen=True)
class DataFile:
    typed: str  # as in the config, so that results stay valid when the folder moves
    path: Path
    holds_matrix: bool = False

    @classmethod
    def named_by(cls, node: Node, holds_matrix: bool = False) -> "DataFile":
        typed = node.as_text("the name of a file").replace("\\", "/")
        paths = [node.origin.folder / spelling for spelling in spellings(typed)]
        return cls(
            normalize("NFC", typed), next(filter(os.path.exists, paths), paths[0]), holds_matrix
        )

    def read(self) -> Any:
        return (read_matrix if self.holds_matrix else read_vector)(self.path)

    def require(self, node: Node, words: Iterable[str] = ()) -> "DataFile":
        if os.path.isdir(self.path):
            pattern = f"{self.typed.rstrip('/')}/*.mtx"
            raise node.error(f"{self.typed!r} is a folder. Name a file, or write {pattern!r}.")
        if not os.path.isfile(self.path):
            neighbours = os.listdir(self.path.parent) if os.path.isdir(self.path.parent) else []
            folder = self.typed[: self.typed.rfind("/") + 1]
            nearest = suggestion(self.typed, [*words, *(folder + name for name in neighbours)])
            raise node.error(f"no file matches {self.typed!r} in {node.origin.folder}.{nearest}")
        return self


@dataclass(frozen=True)
class Parts:
    """A list of preconditioners that is one value. Each place in it may be swept by itself."""

    places: list[list[Any]]


def spellings(path: str) -> list[str]:
    """An accent is one character or two; macOS writes two, and Linux tells them apart."""
    path = os.path.expanduser(path)
    return list(dict.fromkeys([path, normalize("NFC", path), normalize("NFD", path)]))


class Option:
    def __init__(self, name: str, annotation: Any, default: Any = REQUIRED) -> None:
        self.name, self.default = name, default
        self._annotation = Any if annotation is REQUIRED else annotation
        members = _members(self._annotation)
        self.takes_matrix = Matrix in members
        self.takes_file = self.takes_matrix or not _ARRAY_TYPES.isdisjoint(members)
        self._takes_entry = _has_options(members)
        self._takes_entries = any(
            _is_list_type(member) and _has_options(_members(get_args(member)[0]))
            for member in members
        )
        self._words = {
            word.casefold(): word
            for member in members
            if get_origin(member) is Literal
            for word in get_args(member)
            if isinstance(word, str)
        }
        self._takes_none = NoneType in members or self._annotation is Any

    def values(self, node: Node, read_nested: ReadNested | None = None) -> list[Any]:
        """One value, or those of a sweep: a list is a sweep unless it is itself a valid value."""
        if self._takes_entries and read_nested and node.items:
            is_sweep = all(item.items is not None for item in node.items)
            return [
                Parts([self._entries(item, read_nested) for item in each.each()])
                for each in (node.items if is_sweep else [node])
            ]
        if self._takes_entry and read_nested:
            return self._entries(node, read_nested)
        if node.items and not self.takes_file:
            with suppress(ValidationError):
                return [self._convert(node)]
            # One mistake in a list of scalars: show it as a whole if no item could stand alone.
            is_flat = all(item.items is None for item in node.items)
            if is_flat and all(map(_is_list_type, set(_members(self._annotation)) - {NoneType})):
                return [self.value(node)]
        return [self.value(item) for item in node.each()]

    def _entries(self, node: Node, read_nested: ReadNested) -> list[Any]:
        values: list[Any] = []
        for item in node.each():
            word = self._words.get((item.text or "").casefold())
            values += [word] if word else read_nested(item)
        return values

    def is_word(self, text: str) -> bool:
        return text.casefold() in self._words or (self._takes_none and text.casefold() == "none")

    def value(self, node: Node) -> Any:
        if self.is_word(node.text or "") or (self._takes_none and node.is_null):
            return self._words.get((node.text or "").casefold())
        if self._takes_entries:
            raise node.error(f"{self.name} must be a list with an entry for each part, or auto.")
        if self.takes_file:
            return DataFile.named_by(node, self.takes_matrix).require(node, self._words.values())
        try:
            return self._convert(node)
        except ValidationError as error:
            wanted = _describe(self._annotation)
            if node.items is not None and _is_list_type(_members(self._annotation)[0]):
                raise _fault_in_list(node, error, f"{self.name} must be {wanted}") from None
            nearest = suggestion(node.text, self._words.values()) if node.text else ""
            raise node.error(
                f"{self.name} must be {wanted}, not {node.shown()}.{nearest}"
            ) from None

    def _convert(self, node: Node) -> Any:
        return _narrowed(_adapter(self._annotation).validate_python(_plain(node)))


@cache
def options_of(constructor: Callable[..., Any]) -> dict[str, Option]:
    """The keywords of a function or a class, with those that ``**`` passes on to its base."""
    parameters = inspect.signature(constructor, eval_str=True).parameters.values()
    options = {
        parameter.name: Option(parameter.name, parameter.annotation, parameter.default)
        for parameter in sorted(parameters, key=lambda parameter: parameter.kind)
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and not parameter.name.startswith("_")
    }
    if isinstance(constructor, type) and any(p.kind is p.VAR_KEYWORD for p in parameters):
        inherited = options_of(constructor.__mro__[1])
        options |= {name: option for name, option in inherited.items() if name not in options}
    return options


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _has_options(members: tuple[Any, ...]) -> bool:
    return any(isinstance(member, type) and issubclass(member, Options) for member in members)


def _is_list_type(annotation: Any) -> bool:
    return get_origin(annotation) in (tuple, list, Sequence)


def _plain(node: Node) -> Any:
    if node.items is not None:
        return [_plain(item) for item in node.items]
    if node.entries is not None:
        return {key: _plain(value) for key, (_, value) in node.entries.items()}
    if node.text is None:
        return None
    for number in (int, float):
        with suppress(ValueError):
            return number(node.text)
    return node.text.lower()


def _narrowed(value: Any) -> Any:
    """Pydantic makes every number complex where one may be, which would spoil a real system."""
    if isinstance(value, list | tuple):
        return tuple(map(_narrowed, value))
    return value.real if isinstance(value, complex) and not value.imag else value


def _fault_in_list(node: Node, error: ValidationError, rule: str) -> Exception:
    items = node.items or []
    index = next((step for step in error.errors()[0]["loc"] if isinstance(step, int)), len(items))
    if index < len(items):
        return items[index].error(f"{rule}; {items[index].shown()} does not fit.")
    return node.error(f"{rule}, not a list of {len(items)}.")


def _describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple and Ellipsis not in arguments:
        return f"[{', '.join(map(_describe, arguments))}]"
    if _is_list_type(annotation):
        return f"[{_describe(arguments[0])}, ...]"
    return _KINDS.get(annotation, "an object, which only Python can give")
