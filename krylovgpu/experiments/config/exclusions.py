"""The key `exclude`: patterns for the runs that a config leaves out."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from krylovgpu.experiments.config.cases import Case
from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.config.options import DataFile
from krylovgpu.experiments.config.sweeps import Choice, as_json, shown

EXCLUDE = "exclude"

_ROLES = ("problem", "solver", "preconditioner")
_ATTRIBUTES = {role: role for role in (*_ROLES, "device")} | {"method": "label"}
_TRUTHS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}
_MOST_NAMED = 5  # in a message


def left_out(listed: Node | None, cases: list[Case]) -> list[Case]:
    """The cases that any pattern matches. Every part of every pattern must match something."""
    if listed is None or listed.is_null or listed.items == [] or _folded(listed.text) == "none":
        return []
    values = {key: [getattr(case, name) for case in cases] for key, name in _ATTRIBUTES.items()}
    matched = set().union(*(_runs_of(pattern, cases, values) for pattern in listed.each()))
    if len(matched) == len(cases):
        raise listed.error("exclude leaves out every run.")
    return [cases[k] for k in sorted(matched)]


def resolved_exclusions(excluded: list[Case], cases: list[Case]) -> dict[str, Any]:
    """Patterns by options alone, since the entries of a resolved config have other labels."""
    if not excluded:
        return {}
    changed: dict[tuple[str, Any], set[str]] = {}
    for case in cases:
        for role in _ROLES:
            choice = getattr(case, role)
            changed.setdefault((role, choice.target), set()).update(choice.options)
    patterns: dict[tuple[str, str, str], dict[str, Any]] = {}
    for case in excluded:
        exact = {r: _exactly(c := getattr(case, r), changed[r, c.target]) for r in _ROLES}
        method = case.solver.identity, case.preconditioner.identity, case.device
        pattern = patterns.setdefault(method, exact | {"problem": [], "device": case.device})
        pattern["problem"].append(exact["problem"])
    return {EXCLUDE: list(patterns.values())}


def _exactly(value: Any, options: Iterable[str] | None = None) -> Any:
    if isinstance(value, tuple):
        return list(map(_exactly, value))
    if not isinstance(value, Choice):
        return as_json(value)
    fields = _fields(value)
    names = fields if options is None else [value.key, "name", *sorted(options)]
    return {name: _exactly(fields[name]) for name in names}


def _runs_of(pattern: Node, cases: list[Case], values: Mapping[str, list[Any]]) -> set[int]:
    if pattern.text:  # any one name
        everything = [value for column in values.values() for value in column]
        return {k % len(cases) for k in _select(pattern, "name", dict(enumerate(everything)))}
    if not pattern.entries:
        raise pattern.error(
            f"expected a pattern such as {{problem: convection, solver: cg}}, not "
            f"{'an empty one' if pattern.entries == {} else pattern.shown()}."
        )
    _refuse_loose_options(pattern, values)
    pattern.allow_keys("a pattern", _ATTRIBUTES)
    parts = [
        _select(node, key, dict(enumerate(values[key])))
        for key, (_, node) in pattern.entries.items()
    ]
    if matched := set.intersection(*parts):
        return matched
    nearest = cases[max(range(len(cases)), key=lambda k: sum(k in part for part in parts))]
    raise pattern.error(f"no run has all of these together. The nearest is {nearest.title!r}.")


def _refuse_loose_options(pattern: Node, values: Mapping[str, list[Any]]) -> None:
    for name, (key, _) in (pattern.entries or {}).items():
        owners = (role for role in _ROLES for choice in values[role] if name in _fields(choice))
        if name not in _ATTRIBUTES and (role := next(owners, None)):
            raise key.error(f"{name} belongs to a {role}; write {{{role}: {{{name}: ...}}}}.")


def _select(node: Node, what: str, values: Mapping[int, Any]) -> set[int]:
    """The keys of the values that `node` matches. A list that is no value offers alternatives."""
    unique = {id(value): value for value in values.values()}
    fitting = {key for key, value in unique.items() if _matches(node, value)}
    if node.items and not fitting and not _is_mistyped_list(node, unique.values()):
        return set().union(*(_select(item, what, values) for item in node.items))
    if node.entries:
        fitting = _select_by_fields(node, what, unique)
    if not fitting:
        raise node.error(
            f"no run has the {what} {_typed(node)[:200]!r}. {_nearest(node, unique.values())}"
        )
    return {key for key, value in values.items() if id(value) in fitting}


def _is_mistyped_list(node: Node, values: Iterable[Any]) -> bool:
    is_flat = all(re.fullmatch(r"[-+.\de]+", item.text or "") for item in node.items or [])
    return is_flat and all(isinstance(value, tuple | None) for value in values)


def _select_by_fields(node: Node, what: str, values: Mapping[int, Any]) -> set[int]:
    """Each key narrows what the keys before it have left."""
    left = {key: _fields(value) for key, value in values.items() if isinstance(value, Choice)}
    for name, (key, wanted) in (node.entries or {}).items() if left else ():
        key.as_name(f"key for this {what}:", dict.fromkeys(n for f in left.values() for n in f))
        having = {k: fields[name] for k, fields in left.items() if name in fields}
        left = {k: left[k] for k in _select(wanted, name, having)}
    return set(left)


def _matches(node: Node, value: Any) -> bool:
    if node.items is not None:
        is_as_long = isinstance(value, tuple) and len(value) == len(node.items)
        return is_as_long and all(map(_matches, node.items, value))
    if node.entries is not None:
        fields = _fields(value) if isinstance(value, Choice) and node.entries else None
        return fields is not None and all(
            name in fields and _matches(wanted, fields[name])
            for name, (_, wanted) in node.entries.items()
        )
    text = _folded(node.text or "none")
    if isinstance(value, bool):
        return text in _TRUTHS[value]
    if isinstance(value, int | float | complex):
        with suppress(ValueError):
            return complex(text) == value
    wildcards = text.replace("[", "[[]")  # labels have brackets of their own
    return any(fnmatchcase(_folded(name), wildcards) for name in _names(value))


def _fields(choice: Choice) -> dict[str, Any]:
    return {choice.key: choice.target, "name": choice.name} | choice.defaults | choice.options


def _names(value: Any) -> list[str]:
    """All that a user may know it by."""
    if not isinstance(value, Choice):
        return [shown(value)]
    file = value.target.path.name if isinstance(value.target, DataFile) else None
    return [value.label, *filter(None, [value.name, value.title, file]), shown(value.target)]


def _folded(text: str | None) -> str:
    return "".join(unicodedata.normalize("NFC", text or "").casefold().split()).replace("\\", "/")


def _typed(node: Node) -> str:
    if node.items is not None:
        return f"[{', '.join(map(_typed, node.items))}]"
    return node.text or ("none" if node.is_null else "{…}")


def _nearest(node: Node, values: Iterable[Any]) -> str:
    names = {_folded(name): name for value in values for name in _names(value)}
    nearest = difflib.get_close_matches(_folded(_typed(node))[:200], names, _MOST_NAMED, 0)
    first, *others = (repr(names[name]) for name in nearest)
    return f"The nearest is {first}" + (f", then {', '.join(others)}." if others else ".")
