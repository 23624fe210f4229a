"""Results on disk, where each finished run survives whatever ends the process.

A run is first appended to a journal. results.json is replaced whole, and only as often as is
cheap: writing it after each of many runs would take quadratic time.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
from pydantic import TypeAdapter, ValidationError

from krylovgpu.errors import InputError
from krylovgpu.experiments.records import FORMAT_VERSION, Results, Run, changed, identity
from krylovgpu.whole_files import write_whole

RESULTS, JOURNAL, _LOCK = "results.json", "journal.jsonl", ".lock"

_MOST_TIME_SPENT_SAVING = 0.05


def load(path: str | os.PathLike[str]) -> Results:
    """Open the results of an experiment, finished or not, from its folder or its results.json."""
    file = Path(path, RESULTS) if os.path.isdir(path) else Path(path)
    journal = file.with_name(JOURNAL)
    try:
        # In this order, a running experiment cannot move a run out of sight in between.
        is_unfinished = file.name == RESULTS and journal.exists()
        lines = journal.read_bytes().split(b"\n")[:-1] if is_unfinished else []  # whole ones
        content = json.loads(file.read_bytes())
        _check_version(file, content)
        results = TypeAdapter(Results).validate_python(content)
        runs = results.runs + TypeAdapter(list[Run]).validate_python(list(map(json.loads, lines)))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; `krylovgpu run` writes this file") from None
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise InputError(f"{file} is damaged: {field}: {fault['msg']}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{file} is damaged, or is not JSON: {error}") from None
    latest = {identity(run.settings): run for run in runs}
    return changed(results, runs=list(latest.values()))


def _check_version(file: Path, content: Any) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{file} is not from `krylovgpu run`: it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format_version {version}, and this krylovgpu reads up to "
            f"{FORMAT_VERSION}; install a later one"
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other experiments out of it."""
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the output of an experiment is a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another experiment is writing to {folder} right now") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


class Store:
    """`runs` has an entry for each planned run, in order, by its identity.

    Nothing is written before the first `save`, so what the folder holds stays until then.
    """

    def __init__(self, folder: Path, header: Results, runs: dict[str, Run | None]) -> None:
        self._folder, self.header, self._runs = folder, header, runs
        self._next_save = 0.0
        self.is_on_disk = False

    def add(self, run: Run) -> None:
        self._runs[identity(run.settings)] = run
        if not self.is_on_disk:
            return
        _append(self._folder / JOURNAL, _dumps(run))
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self, finished: str | None = None) -> Results:
        began = time.monotonic()
        runs = [run for run in self._runs.values() if run is not None]
        results = changed(self.header, runs=runs, finished=finished)
        write(results, self._folder)
        self.is_on_disk = True
        self._next_save = began + (time.monotonic() - began) / _MOST_TIME_SPENT_SAVING
        return results


def write(results: Results, folder: Path) -> None:
    write_whole(folder / RESULTS, _as_text(results).encode())
    (folder / JOURNAL).unlink(missing_ok=True)


def _as_text(results: Results) -> str:
    """A line for each run, so that the file can be read, searched and compared."""
    header = {key: value for key, value in vars(results).items() if key != "runs"}
    members = [f"{_dumps(key)}: {_dumps(value)}" for key, value in header.items()]
    runs = ",\n".join(map(_dumps, results.runs))
    return "{\n" + ",\n".join([*members, f'"runs": [\n{runs}\n]']) + "\n}\n"


def _dumps(value: Any) -> str:
    return json.dumps(value, allow_nan=False, default=vars)


def _append(journal: Path, line: str) -> None:
    """A write that fails leaves a line with no end, which `load` ignores."""
    try:
        with open(journal, "ab") as file:
            file.write(f"{line}\n".encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"cannot write {journal}: {error.strerror}") from error
