"""Finding the sweeps in finished runs: those that differ in one option, or in size, alone."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from krylovgpu.experiments.config.methods import method_options
from krylovgpu.experiments.config.options import REQUIRED, Option
from krylovgpu.experiments.config.problems import problem_options
from krylovgpu.experiments.config.sweeps import as_json, call_label, shown
from krylovgpu.experiments.names import Distinct
from krylovgpu.experiments.records import Run, identity

# The runs of each line, by its label and then by a number or a word.
Lines: TypeAlias = dict[str, dict[float | str, Run]]

_ROLES = ("problem", "solver", "preconditioner")
_VALUE_IN_LABEL = r"(?:[^,()\[\]]|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])*"


class _Setting(NamedTuple):
    name: str
    value: Any
    rest: Any  # the entry without it


def by_size(runs: list[Run]) -> dict[str, Lines]:
    """For each family of the gallery. Shapes with as many rows as one another go by their names."""
    families: dict[str, list[Run]] = {}
    for run in runs:
        if run.family and run.rows:
            families.setdefault(run.family, []).append(run)
    found: dict[str, Lines] = {}
    for family, members in families.items():
        problems = {run.problem: run.rows or 0 for run in members}
        are_distinct = len(set(problems.values())) == len(problems)
        for run in members if len(problems) > 1 else ():
            value = problems[run.problem] if are_distinct else run.problem
            found.setdefault(family, {}).setdefault(run.label, {})[value] = run
    return found


def by_option(runs: list[Run]) -> dict[str, Lines]:
    """For each option, by its name."""
    groups: dict[tuple[str, str, str], list[tuple[Any, Run]]] = {}
    given = {key for run in runs for key in _keys(run.settings)}
    for run in runs:
        for role in _ROLES:
            for name, value, rest in _settings(run.settings.get(role), given, role == "problem"):
                others = identity(run.settings | {role: rest})
                groups.setdefault((name, role, others), []).append((value, run))
    sweeps: dict[str, list[tuple[str, list[tuple[Any, Run]]]]] = {}
    for (name, role, _), members in groups.items():
        # Nested entries of one type differ in an option of their own, which has its own axis.
        if len({v["type"] if isinstance(v, dict) else _word(v) for v, _ in members}) > 1:
            sweeps.setdefault(name, []).append((role, members))
    return {name: _lines(name, lines) for name, lines in sweeps.items()}


def _keys(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict):
        yield from entry
        entry = list(entry.values())
    for part in entry if isinstance(entry, list) else ():
        yield from _keys(part)


def _settings(entry: Any, given: set[str], is_problem: bool = False) -> Iterator[_Setting]:
    """Each option in `given` but a size, at any depth, and also where it has its default."""
    if isinstance(entry, list):
        for k, part in enumerate(entry):
            for each in _settings(part, given):
                yield each._replace(rest=[*entry[:k], each.rest, *entry[k + 1 :]])
    if not isinstance(entry, dict):
        return
    for name, option in _options(entry, is_problem).items():
        if name in given and option.default is not REQUIRED:
            value = entry.get(name, as_json(option.default))
            yield _Setting(name, value, entry | {name: "swept"})
            for each in _settings(value, given):
                yield each._replace(rest=entry | {name: each.rest})


def _options(entry: dict[str, Any], is_problem: bool) -> dict[str, Option]:
    return (
        problem_options(entry.get("gallery"))
        if is_problem
        else method_options(entry.get("type", ""))
    )


def _lines(name: str, groups: list[tuple[str, list[tuple[Any, Run]]]]) -> Lines:
    are_numbers = all(_is_number(value) for _, members in groups for value, _ in members)
    names = [_names_without(name, role, *members[-1]) for role, members in groups]
    has_one_problem = len({problem for problem, _ in names}) == 1
    lines, distinct = Lines(), Distinct("{} #{}")
    for (problem, method), (_, members) in zip(names, groups, strict=True):
        label = distinct(method if has_one_problem else f"{problem}: {method}")
        lines[label] = {value if are_numbers else _word(value): run for value, run in members}
    return lines


def problem_of(name: str, lines: Lines) -> str | None:
    """The problem of a sweep, if it has only one."""
    runs = (run for line in lines.values() for run in line.values())
    problems = {_without(name, None, run.problem) for run in runs}
    return problems.pop() if len(problems) == 1 else None


def _names_without(name: str, role: str, value: Any, run: Run) -> tuple[str, str]:
    """Of the problem and of the method."""
    own = getattr(run, role)
    short = _without(name, value, own)
    if role == "problem":
        return short, run.label
    before, _, after = run.label.partition(own) if role == "solver" else run.label.rpartition(own)
    return run.problem, before + short + after


def _without(name: str, value: Any, label: str) -> str:
    """A nested entry may have an option of the same name, so the value is tried first."""
    for written in (re.escape(_word(value)), _VALUE_IN_LABEL):
        if found := re.search(rf"(?:(?<=\()|, ){name}={written}(?=[,)])", label):
            rest = label[: found.start()] + label[found.end() :]
            return rest.replace("(, ", "(").replace("()", "")
    return label


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _word(value: Any) -> str:
    if isinstance(value, dict):
        options = {k: _word(v) for k, v in value.items() if k not in ("type", "name")}
        return value.get("name") or call_label(value["type"], options)
    if isinstance(value, list):
        return f"[{', '.join(map(_word, value))}]"
    return shown(value)
