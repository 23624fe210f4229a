"""YAML as a tree of text that remembers its lines and columns.

Nothing is constructed, so a file cannot run code. Scalars stay text until an option's annotation
says what they are, so ``1e-8`` is a number and ``name: no`` is a name.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from krylovgpu.errors import InputError
from krylovgpu.experiments.names import printable, suggestion

MOST_BYTES = 4 * 2**20
MOST_VALUES = 250_000  # with every alias written out
MOST_DEPTH = 20

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "seq", "map")}
# What lies behind the parser's complaints, as a rule.
_HINTS = {
    "alias": "Put a pattern that begins with * in quotes.",
    "quoted scalar": "Close each quote; a path with backslashes needs single quotes, or none.",
    "tab character": "Indent with spaces, not tabs.",
    "cannot start any token": "Indent with spaces, not tabs; quote what begins with @, % or `.",
    "mapping values": "Check the indentation, and put a name that holds ': ' in quotes.",
    "flow": "Close each [ and {, and put commas between their items.",
    "block": "Check the indentation.",
    "simple key": "Write 'key: value', with a space after the colon.",
}


@dataclass(frozen=True)
class Origin:
    name: str
    folder: Path  # which paths are relative to
    has_lines: bool = True


@dataclass(slots=True, eq=False)
class Node:
    origin: Origin
    mark: Any
    path: str
    text: str | None = None
    items: list["Node"] | None = None
    entries: dict[str, tuple["Node", "Node"]] | None = None  # key and value, by folded key
    size: int = field(default=1)
    depth: int = field(default=0)

    def error(self, message: str) -> InputError:
        where = self.origin.name
        if self.origin.has_lines and self.mark:
            where += f", line {self.mark.line + 1}, column {self.mark.column + 1}"
        return InputError(printable(f"{where}{f' ({self.path})' if self.path else ''}: {message}"))

    def shown(self) -> str:
        if self.text is not None:
            return repr(self.text if len(self.text) <= 200 else f"{self.text[:200]}…")
        if self.items is not None:
            return "a list"
        return "an empty value" if self.entries is None else "a mapping"

    @property
    def is_null(self) -> bool:
        return self.text is None and self.items is None and self.entries is None

    def each(self) -> list["Node"]:
        """The items of a list; a single value counts as a list of one."""
        if self.items == []:
            raise self.error("the list is empty, so nothing would run.")
        return self.items or [self]

    def get(self, key: str) -> "Node | None":
        return self.entries[key][1] if self.entries and key in self.entries else None

    def as_text(self, what: str) -> str:
        if not self.text:
            raise self.error(f"expected {what}, not {self.shown()}.")
        return self.text

    def as_name(self, what: str, valid: Collection[str], elsewhere: Collection[str] = ()) -> str:
        """One of `valid`, in any letter case. A name that is valid `elsewhere` is no typo."""
        given = self.as_text(f"the name of a {what}")
        for name in valid:
            if name.casefold() == given.casefold():
                return name
        hint = f" Write a list as [{given[:200]}]." if "," in given else suggestion(given, valid)
        hint *= given.casefold() not in elsewhere
        raise self.error(
            f"unknown {what} {self.shown()}.{hint} The choices are {', '.join(valid)}."
        )

    def allow_keys(
        self, owner: str, valid: Collection[str], elsewhere: Collection[str] = ()
    ) -> None:
        for key, _ in (self.entries or {}).values():
            key.as_name(f"key for {owner}:", valid, elsewhere)


def read_document(path: Path) -> Node:
    try:
        with open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: over the limit of {MOST_BYTES >> 20} MiB; is it a YAML config?")
    return parse_document(content, Origin(str(path), path.absolute().parent))


def parse_document(content: bytes, origin: Origin) -> Node:
    try:
        return _Composer(yaml.parse(content, _PARSER), origin).document()
    except yaml.MarkedYAMLError as error:
        complaint = ", ".join(filter(None, [error.context, error.problem]))
        hint = next((hint for cause, hint in _HINTS.items() if cause in complaint), "")
        if "\N{NO-BREAK SPACE}".encode() in content:
            hint += " The file holds no-break spaces, which YAML does not count as spaces."
        # A bracket or a quote that is never closed shows only at the end of the file.
        opened = error.context_mark if re.search("flow|quoted|simple key", complaint) else None
        fault = Node(origin, opened or error.problem_mark, "")
        raise fault.error(f"not valid YAML: {complaint}. {hint}".strip()) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(
            f"{origin.name}, line {line}: not UTF-8 text ({error.reason}). A config is YAML, "
            "saved as UTF-8."
        ) from None


class _Composer:
    """Builds the tree from the parser's events, so that a limit stops it before memory is spent."""

    def __init__(self, events: Iterator[Any], origin: Origin) -> None:
        self._events, self._origin = events, origin
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def document(self) -> Node:
        roots = (
            self._node(next(self._events), "", 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        )
        filled = (root for root in roots if not root.is_null)
        root = next(filled, Node(self._origin, None, ""))
        if second := next(filled, None):
            raise second.error("a second YAML document begins here; a config holds one.")
        return root

    def _node(self, event: Any, path: str, level: int) -> Node:
        node = here = Node(self._origin, event.start_mark, path)
        is_alias = isinstance(event, yaml.AliasEvent)
        if is_alias:
            if event.anchor not in self._anchors:
                raise here.error(f"*{event.anchor} names no finished anchor. {_HINTS['alias']}")
            node = self._anchors[event.anchor]
        self._values += node.size
        if self._values > MOST_VALUES:
            raise here.error(
                f"over the limit of {MOST_VALUES:,} values, with YAML aliases written out."
            )
        if level + node.depth > MOST_DEPTH:
            raise here.error(f"nested deeper than the limit of {MOST_DEPTH} levels.")
        if not is_alias:
            self._fill(node, event, level)
            if event.anchor:
                self._anchors[event.anchor] = node
        return node

    def _fill(self, node: Node, event: Any, level: int) -> None:
        if event.tag and event.tag not in _PLAIN_TAGS:
            raise node.error(f"the YAML tag {event.tag!r} is not allowed; a config is plain data.")
        if isinstance(event, yaml.ScalarEvent):
            if event.style or event.value.casefold() not in _NULLS:
                node.text = event.value.strip()
            return
        before = self._values
        if isinstance(event, yaml.SequenceStartEvent):
            children = node.items = [
                self._node(item, f"{node.path}[{index}]", level + 1)
                for index, item in enumerate(self._members())
            ]
        else:
            node.entries = self._entries(node.path, level + 1)
            children = [value for _, value in node.entries.values()]
        node.size += self._values - before
        node.depth = 1 + max((child.depth for child in children), default=0)

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _entries(self, path: str, level: int) -> dict[str, tuple[Node, Node]]:
        entries: dict[str, tuple[Node, Node]] = {}
        for event in self._members():
            key = self._node(event, path, level)
            name = key.as_text("a key").casefold()
            if name in entries:
                first = entries[name][0].mark.line + 1
                raise key.error(f"duplicate key {key.shown()}; it is also on line {first}.")
            inner = f"{path}.{name[:40]}".lstrip(".")
            entries[name] = key, self._node(next(self._events), inner, level)
        for merged in entries.pop("<<")[1].each() if "<<" in entries else []:
            if merged.entries is None:
                raise merged.error(f"<< merges mappings, not {merged.shown()}.")
            entries = merged.entries | entries
        return entries
