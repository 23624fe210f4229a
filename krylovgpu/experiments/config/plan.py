"""The top level of a config, and the runs that it asks for."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from krylovgpu.auto import AUTO
from krylovgpu.errors import InputError
from krylovgpu.experiments.config import document, exclusions, methods, problems
from krylovgpu.experiments.config.cases import Case
from krylovgpu.experiments.config.document import Node, Origin
from krylovgpu.experiments.config.durations import TIME_LIMIT, read_time_limit, resolved_time_limit
from krylovgpu.experiments.config.figure_kinds import FIGURES, resolved_figures
from krylovgpu.experiments.config.options import Option
from krylovgpu.experiments.config.sweeps import (
    Choice,
    Sweep,
    as_json,
    distinct,
    name_of,
    read_options,
)
from krylovgpu.solvers import GMRES

MOST_RUNS = 100_000

Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_KEYS = (
    *("name", "problems", "solvers", "preconditioners", "devices", "repeats", "seed"),
    *(TIME_LIMIT, exclusions.EXCLUDE, FIGURES),
)


@dataclass(frozen=True)
class Plan:
    name: str
    devices: list[str]
    cases: list[Case]  # a problem's cases stand together
    left_out: list[Case]
    resolved: dict[str, Any]  # a config with nothing left to expand or to default


class _Group(NamedTuple):
    """A problem's entry, and the methods to try on it."""

    problem: Sweep
    solvers: Node
    preconditioners: Node


def read_plan(config: Config) -> Plan:
    """Check all of a config, and expand it. Nothing is solved, downloaded or written."""
    if isinstance(config, Mapping):
        try:
            text = json.dumps(dict(config), ensure_ascii=False, default=_as_plain_data)
        except (ValueError, RecursionError):
            raise InputError("config contains itself, or is nested far too deeply") from None
        root = document.parse_document(text.encode(), Origin("config", Path.cwd(), False))
        return _Reader(root).plan("experiment")
    if not isinstance(config, str | os.PathLike):
        raise InputError(f"config must be a file name or a dict, not {type(config).__name__}")
    return _Reader(document.read_document(Path(config))).plan(Path(config).stem)


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, range):
        return list(value[: document.MOST_VALUES + 1])
    return value.__name__ if isinstance(value, type) else getattr(value, "tolist", value.__str__)()


class _Reader:
    def __init__(self, root: Node) -> None:
        if root.entries is None:
            raise root.error(
                f"a config is a mapping with the keys problems and solvers, not {root.shown()}."
            )
        self._root = root
        self._shared_options = methods.solver_options()
        root.allow_keys("a config", [*_KEYS, *self._shared_options], methods.solver_options(GMRES))
        self._shared = read_options(root, self._shared_options)
        self._devices = self._read_devices()
        self._repeats, self._seed = self._count("repeats", least=1), self._count("seed", least=0)
        self._time_limit = read_time_limit(root)
        self._solvers = root.get("solvers")
        self._preconditioners = root.get("preconditioners") or Node(root.origin, root.mark, "")
        self._sweeps: dict[tuple[str, Node], list[Sweep]] = {}

    def plan(self, default_name: str) -> Plan:
        groups = self._groups()
        choices = {
            key: distinct(choice for sweep in sweeps for choice in sweep.choices())
            for key, sweeps in self._sweeps.items()
        }
        posed = [(choice, group) for group in groups for choice in group.problem.choices()]
        apart = distinct(problems.told_apart([choice for choice, _ in posed]))
        labelled = {choice.identity: choice for choice in apart}
        cases: dict[int, dict[str, Case]] = {id(problem): {} for problem in apart}
        entries = []
        for choice, group in posed:
            problem = labelled[choice.identity]
            lists = {key: choices[key, getattr(group, key)] for key in _Group._fields[1:]}
            for case in self._cases(problem, choice.time_limit, **lists):
                cases[id(problem)].setdefault(case.identity, case)
            own = {key: lists[key] for key in lists if group.problem.node.get(key)}
            entries.append(
                replace(problem, time_limit=choice.time_limit).resolved() | _resolved(own)
            )
        tops = {"solvers": self._solvers, "preconditioners": self._preconditioners}
        every = [case for of_problem in cases.values() for case in of_problem.values()]
        left_out = exclusions.left_out(self._root.get(exclusions.EXCLUDE), every)
        unwanted = set(map(id, left_out))
        wanted = [case for case in every if id(case) not in unwanted]
        self._require_nodes(wanted)
        name = name_of(self._root) or default_name
        resolved = {
            "name": name,
            "problems": entries,
            **_resolved({key: choices[key, node] for key, node in tops.items() if node}),
            **self._resolved_settings(),
            **resolved_time_limit(self._time_limit),
            **exclusions.resolved_exclusions(left_out, every),
            **resolved_figures(self._root.get(FIGURES)),
        }
        return Plan(name, self._devices, wanted, left_out, resolved)

    def _require_nodes(self, cases: list[Case]) -> None:
        """For the solvers that ask for each problem's own coordinates."""
        asking = (case for case in cases if case.solver.options.get("coordinates") == methods.OWN)
        for case in asking:
            try:
                problems.require_nodes(case.problem)
            except InputError as error:
                entries = (sweep.node for sweeps in self._sweeps.values() for sweep in sweeps)
                hints = filter(None, (entry.get("coordinates") for entry in entries))
                raise next(hints).error(f"{error}, or exclude {case.label} on it.") from None

    def _groups(self) -> list[_Group]:
        """Every entry, read and counted but not yet expanded."""
        listed = self._root.get("problems")
        if listed is None or listed.is_null:
            raise (listed or self._root).error("a config needs a list of problems.")
        counts = {"preconditioners": self._read("preconditioners", self._preconditioners)}
        if self._solvers:
            counts["solvers"] = self._read("solvers", self._solvers)
        groups, runs = [], 0
        for entry in listed.each():
            own = {key: self._read(key, at) for key in _Group._fields[1:] if (at := entry.get(key))}
            solvers = entry.get("solvers") or self._solvers
            for sweep in problems.read_problem(entry):
                if solvers is None:
                    raise self._root.error("a config needs a list of solvers, such as [cg, gmres].")
                each = (counts | own)["solvers"] * (counts | own)["preconditioners"]
                runs += sweep.count * each * len(self._devices) * self._repeats
                _limit_runs(entry, runs)
                preconditioners = entry.get("preconditioners") or self._preconditioners
                groups.append(_Group(sweep, solvers, preconditioners))
        return groups

    def _read(self, key: str, node: Node) -> int:
        """Take in a list of solvers or of preconditioners, and count its choices."""
        sweeps = self._sweeps[key, node] = list(
            methods.read_solvers(node, self._shared)
            if key == "solvers"
            else methods.read_preconditioners(node)
        )
        count = sum(sweep.count for sweep in sweeps)
        _limit_runs(node, count)
        return count

    def _cases(
        self,
        problem: Choice,
        time_limit: float | None,
        solvers: list[Choice],
        preconditioners: list[Choice],
    ) -> list[Case]:
        cases = []
        for device in self._devices:
            where = f" on {device}" if len(self._devices) > 1 else ""
            for solver in solvers:
                is_unaided = solver.target == AUTO
                for M in [methods.ANY_PRECONDITIONER] if is_unaided else preconditioners:
                    is_named = not is_unaided and M.label != "none"
                    label = solver.label + (f" + {M.label}" if is_named else "") + where
                    own = filter(None, [time_limit, solver.time_limit, M.time_limit])
                    limit = min(own, default=self._time_limit or math.inf)
                    cases.append(
                        Case(problem, solver, M, device, self._repeats, self._seed, label, limit)
                    )
        return cases

    def _read_devices(self) -> list[str]:
        listed = self._root.get("devices")
        if listed is None or listed.is_null:
            return ["auto"]
        return list(dict.fromkeys(map(_device, listed.each())))

    def _count(self, key: str, least: int) -> int:
        node = self._root.get(key)
        if node is None or node.is_null:
            return least
        count = Option(key, int).value(node)
        if count < least:
            raise node.error(f"{key} must be {least} or more, not {count}.")
        return count

    def _resolved_settings(self) -> dict[str, Any]:
        shared = {name: option.default for name, option in self._shared_options.items()}
        for name, swept in self._shared.items():
            shared[name] = as_json(swept.values if len(swept.values) > 1 else swept.values[0])
        return {"devices": self._devices, **shared, "repeats": self._repeats, "seed": self._seed}


def _device(node: Node) -> str:
    name = node.as_text("the name of a device").lower()
    if name.startswith("gpu"):  # whose nearest name would be "cpu"
        raise node.error(f"unknown device {node.shown()}. Did you mean 'cuda'?")
    if re.fullmatch("cuda:[0-9]{1,4}", name):
        return name
    return node.as_name("device", ["auto", "cpu", "cuda", "cuda:0"])


def _resolved(lists: Mapping[str, list[Choice]]) -> dict[str, Any]:
    return {key: [choice.resolved() for choice in choices] for key, choices in lists.items()}


def _limit_runs(node: Node, runs: int) -> None:
    if runs > MOST_RUNS:
        raise node.error(
            f"the config expands to at least {runs:,} runs, over the limit of {MOST_RUNS:,}. "
            "Every list multiplies the runs, as repeats does; shorten some, or split the config."
        )
