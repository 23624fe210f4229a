"""The `problems` of a config: where each system comes from."""

import glob
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

from numpy.typing import NDArray
from scipy.sparse import sparray

from krylovgpu import gallery
from krylovgpu.auto.hints import Hints
from krylovgpu.errors import InputError
from krylovgpu.experiments import systems
from krylovgpu.experiments.config.document import Node
from krylovgpu.experiments.config.durations import TIME_LIMIT
from krylovgpu.experiments.config.methods import HINT_KEYS, OWN
from krylovgpu.experiments.config.options import REQUIRED, DataFile, Option, options_of, spellings
from krylovgpu.experiments.config.sweeps import Choice, Sweep, call_label, read_options
from krylovgpu.experiments.names import printable
from krylovgpu.io import read_system, suitesparse

POSING = options_of(systems.Posing) | HINT_KEYS  # what every problem takes

_SOURCES = ("file", "gallery", "suitesparse", "pyamg")
_KEYS = ("name", "solvers", "preconditioners", TIME_LIMIT)
_NODES = {"elasticity": gallery.elasticity_nodes}
_FILE_ENDING = re.compile(r"(?<=.)(\.tar)?(\.[a-z]+)(\.gz|\.bz2)?$", re.IGNORECASE)
# A gallery function is tried on sizes cut down to these, so that it judges its values at once.
_TRIAL_SIZE, _TRIAL_SIDE = 32, 4


def read_problem(entry: Node) -> Iterator[Sweep]:
    source, names = _source(entry)
    for node in names.each():
        for target, title, constructor in _targets(source, node):
            options = problem_options(target if source == "gallery" else None)
            entry.allow_keys(title if source == "gallery" else source, [source, *options, *_KEYS])
            given = {
                name: swept._replace(quiet=name in POSING)
                for name, swept in read_options(entry, options).items()
            }
            yield Sweep(entry, source, target, title, constructor, options, given, _check)


def problem_options(gallery_name: object) -> dict[str, Option]:
    function = _gallery().get(str(gallery_name))
    return (options_of(function) if function else {}) | POSING


def require_nodes(problem: Choice) -> None:
    if problem.key != "gallery" or problem.target not in _NODES:
        raise InputError(
            f"coordinates: {OWN} is for the gallery's {', '.join(_NODES)}, and {problem.label} "
            "has none of its own. Name a file"
        )


def nodes_of(problem: Choice) -> NDArray[Any]:
    return _NODES[str(problem.target)](**_sizes(problem))


def told_apart(problems: list[Choice]) -> list[Choice]:
    """Files of one name in several folders, or in several formats, go by where their paths part."""
    paths: dict[str, set[str]] = {}
    for problem in problems:
        if isinstance(problem.target, DataFile) and not problem.name:
            paths.setdefault(problem.label, set()).add(problem.target.typed)
    shared = {
        label: os.path.commonprefix(list(typed)).rfind("/") + 1  # noqa: RUF071 (cut at a slash)
        for label, typed in paths.items()
        if len(typed) > 1
    }
    return [
        replace(problem, label=printable(problem.target.typed[shared[problem.label] :]))
        if problem.label in shared and isinstance(problem.target, DataFile) and not problem.name
        else problem
        for problem in problems
    ]


def family_of(problem: Choice) -> str | None:
    """The label of the gallery problems that differ from this one in size alone."""
    if problem.key != "gallery":
        return None
    sizes = _sizes(problem)
    others = {name: value for name, value in problem.options.items() if name not in sizes}
    axes = "".join(f", {len(size)}-D" for size in sizes.values() if isinstance(size, tuple))
    return call_label(problem.name or str(problem.target), others) + axes


def _source(entry: Node) -> tuple[str, Node]:
    if entry.entries is None:
        return "file", entry
    sources = [key for key in entry.entries if key in _SOURCES]
    if not sources:
        of_gallery = [name for build in _gallery().values() for name in options_of(build)]
        for folded, (key, _) in entry.entries.items():
            if folded not in (*_KEYS, *POSING, *of_gallery):
                key.as_name("key for a problem:", _SOURCES)
        raise entry.error(f"a problem needs one of the keys {', '.join(_SOURCES)}.")
    if len(sources) > 1:
        raise entry.entries[sources[1]][0].error(
            f"a problem has one source, not both {sources[0]} and {sources[1]}. Begin each "
            "problem with '- '."
        )
    return sources[0], entry.entries[sources[0]][1]


def _targets(source: str, node: Node) -> list[tuple[str | DataFile, str, Callable[..., Any]]]:
    """What a node names, each with its title and the function that gives its matrix."""
    if source == "file":
        return [
            (file, _title(file.typed), partial(read_system, file.path)) for file in _files(node)
        ]
    if source == "gallery":
        name = node.as_name("gallery problem", _gallery())
        return [(name, name, _gallery()[name])]
    if source == "pyamg":
        try:
            from pyamg.gallery.example import example_names
        except ImportError as error:
            raise node.error(
                f"this problem needs PyAMG ({error}). In the krylovgpu source folder run "
                "`pip install '.[pyamg]'`."
            ) from None
        name = node.as_name("PyAMG example", example_names)
        return [(name, name, partial(systems.pyamg_example, name))]
    name = node.as_text("a name such as HB/bcsstk17")
    try:
        suitesparse.check_name(name)
    except InputError as error:
        raise node.error(f"{error}.") from None
    return [(name, name.partition("/")[2], partial(systems.collection_matrix, name))]


def _files(node: Node) -> list[DataFile]:
    named, folder = DataFile.named_by(node), node.origin.folder
    if os.path.exists(named.path) or not named.typed.isprintable():
        return [named.require(node)]
    search = partial(glob.glob, root_dir=folder, recursive=True)
    matches = {match for pattern in spellings(named.typed) for match in search(pattern)}
    files = [DataFile(match.replace(os.sep, "/"), folder / match) for match in sorted(matches)]
    return [file for file in files if file.path.is_file()] or [named.require(node)]


def _title(typed: str) -> str:
    return _FILE_ENDING.sub("", PurePosixPath(typed).name)


@cache
def _gallery() -> dict[str, Callable[..., Any]]:
    functions = {name: getattr(gallery, name) for name in gallery.__all__}
    return {name: function for name, function in functions.items() if _gives_matrix(function)}


def _gives_matrix(function: Callable[..., Any]) -> bool:
    returned = inspect.signature(function, eval_str=True).return_annotation
    return isinstance(returned, type) and issubclass(returned, sparray)


def _sizes(problem: Choice) -> dict[str, Any]:
    options = options_of(problem.constructor)
    return {name: problem.options[name] for name in options if options[name].default is REQUIRED}


def _check(problem: Choice) -> None:
    if "rhs" in problem.options and "solution" in problem.options:
        raise InputError("solution and rhs each set the right-hand side; give one of them")
    Hints(block_size=problem.options.get("block_size"))
    if problem.options.get("coordinates") == OWN:
        require_nodes(problem)
    if problem.key != "gallery":
        return
    options = {name: value for name, value in problem.options.items() if name not in POSING}
    try:
        problem.constructor(**options | {k: _cut_down(v) for k, v in _sizes(problem).items()})
    except InputError:
        with suppress(MemoryError):  # which becomes a row
            problem.constructor(**options)  # the fault may lie in the smaller size alone


def _cut_down(size: Any) -> Any:
    if isinstance(size, tuple):
        return tuple(min(side, _TRIAL_SIDE) for side in size)
    return min(size, _TRIAL_SIZE) if isinstance(size, int) else size
