"""Running an experiment, from its config to its report."""

import hashlib
import itertools
import math
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from krylovgpu import backends
from krylovgpu.errors import InputError
from krylovgpu.experiments import earlier, environment, report, storage, tables, terminal
from krylovgpu.experiments.config.cases import Case
from krylovgpu.experiments.config.plan import Config, Plan, read_plan
from krylovgpu.experiments.config.problems import family_of
from krylovgpu.experiments.names import printable
from krylovgpu.experiments.records import (
    ERROR,
    FORMAT_VERSION,
    TIMED_OUT,
    Results,
    Run,
    changed,
    identity,
    overrun_fields,
)
from krylovgpu.experiments.stopwatch import Overrun
from krylovgpu.experiments.worker import OverrunError, RunError, Worker
from krylovgpu.plotting.files import FORMATS
from krylovgpu.result import duration


def run(
    config: Config,
    output: str | os.PathLike[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Results:
    """Run every combination in a config, and write results, figures and a report.

    Parameters
    ----------
    config : path or dict
        A YAML file, or the same as a dict, whose paths are relative to the current folder.
    output : path
        The folder to write to.
    resume : bool
        Keep the finished runs in `output`, and make the others, those that ended in an error,
        and those that ran out of time under a lower limit.
    overwrite : bool
        Replace the results in `output`, from the first run that does not end in an error.
    progress : bool
        Show a progress bar and the final table.

    Raises
    ------
    InputError, DeviceError
        Before anything runs, if the config, the folder or a device cannot be used. A run that
        fails raises nothing: it is among the results, with its reason. Later, if a file
        cannot be written, or if `overwrite` would replace good runs with nothing but errors.
    """
    if resume and overwrite:
        raise InputError("resume keeps earlier results and overwrite replaces them; choose one")
    plan, folder = read_plan(config), Path(output)
    for device in set(plan.devices) - {"auto"}:
        backends.get(device)
    with storage.claimed(folder):
        experiment = _Experiment(plan, folder)
        if resume and (folder / storage.RESULTS).exists():
            experiment.take_over(storage.load(folder))
        elif overwrite:
            experiment.replace(earlier.to_replace(folder))
        else:
            earlier.refuse(folder)
        try:
            results = experiment.complete(progress)
            if progress:
                terminal.print_table(results)
            report.write(results, folder)
        except KeyboardInterrupt as interrupt:
            if experiment.store.is_on_disk:
                interrupt.add_note(f"Finished runs are in {folder}; go on with --resume.")
            raise
    return results


class _Experiment:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        self._cases = {case.identity: case for case in plan.cases}
        self._runs: dict[str, Run | None] = dict.fromkeys(self._cases)
        self._checksums: dict[Path, str] = {}
        self._notes: list[str] = []
        self._earlier_figures: set[Path] = set()
        self._has_runs_to_lose = False
        header = Results(
            format_version=FORMAT_VERSION,
            name=printable(plan.name),
            started=_now(),
            finished=None,
            planned_runs=len(plan.cases),
            config=plan.resolved,
            versions=environment.versions(),
            hardware=environment.hardware(),
            runs=[],
        )
        self.store = storage.Store(folder, header, self._runs)

    def take_over(self, before: Results) -> None:
        """Keep earlier runs. None may be lost, and none may stand for another system."""
        for old in before.runs:
            key, which = identity(old.settings), f"{old.label} on {old.problem}"
            if old.status == ERROR or (old.status == TIMED_OUT and key not in self._cases):
                continue
            if key not in self._cases:
                raise InputError(
                    f"cannot resume: {self._folder} holds the run {which}, which the config no "
                    f"longer asks for with the same settings. {earlier.WAYS_OUT}."
                )
            labels = self._labels(self._cases[key])
            for name, checksum in labels["checksums"].items():
                if old.checksums.get(name) != checksum:
                    raise InputError(
                        f"cannot resume: {name} has changed since the run {which}. "
                        f"{earlier.WAYS_OUT}."
                    )
            self._runs[key] = changed(old, **labels)
        self._earlier_figures = earlier.figure_files(before, self._folder, ["png"])
        if not any(self._runs.values()):
            return
        new = self.store.header
        then, now = (each.versions | each.hardware for each in (before, new))
        if changes := [f"{name} {fact}" for name, fact in now.items() if then.get(name) != fact]:
            self._notes = [f"made after resuming, with {'; '.join(changes)}"]
        self.store.header = changed(
            before, name=new.name, planned_runs=new.planned_runs, config=new.config
        )

    def replace(self, before: Results | None) -> None:
        """Earlier runs stay on disk until there is a new one that did not end in an error."""
        if before is None:  # unreadable results may still be someone's, as from a later release
            self._has_runs_to_lose = (self._folder / storage.RESULTS).exists()
        else:
            self._earlier_figures = earlier.figure_files(before, self._folder, FORMATS)
            self._has_runs_to_lose = any(old.status != ERROR for old in before.runs)

    def complete(self, progress: bool) -> Results:
        missing = [case for key, case in self._cases.items() if _is_due(case, self._runs[key])]
        store, worker = self.store, Worker()
        finished = None
        if not self._has_runs_to_lose:
            store.save()
        try:
            with terminal.Progress(len(self._cases), len(missing), progress) as bar:
                for _, cases in itertools.groupby(missing, lambda case: id(case.problem)):
                    for made in self._make(list(cases), worker, bar):
                        store.add(made)
                        if not store.is_on_disk and made.status != ERROR:
                            store.save()
                        bar.advance(made)
            finished = _now()
        finally:
            worker.stop()
            if store.is_on_disk:
                results = store.save(finished)
                self._remove_outdated_figures(results)
                tables.write_csv(results, self._folder)
        if not store.is_on_disk:
            raise InputError(
                f"every run ended in an error, so {self._folder} keeps its earlier results. "
                f"The last was {made.label} on {made.problem}: {made.reason}"
            )
        return results

    def _remove_outdated_figures(self, results: Results) -> None:
        """The report replaces the others."""
        for path in self._earlier_figures - report.figure_files(results, self._folder):
            path.unlink(missing_ok=True)

    def _make(self, cases: list[Case], worker: Worker, bar: terminal.Progress) -> Iterator[Run]:
        """The runs of one problem, which is loaded once for each worker that it takes."""
        system: dict[str, Any] = {}
        unusable = None
        for case in cases:
            bar.begin(case.problem.label, case.label)
            labels = self._labels(case)
            try:
                if unusable is None and not (system and worker.is_running):
                    system = worker.ask("load", case)
            except RunError as error:
                unusable = _failure(case, error)["reason"]
            try:
                outcome = _failure(case, unusable) if unusable else worker.ask("measure", case)
            except RunError as error:
                outcome = _failure(case, error)
            except OverrunError as error:
                outcome = _overrun(case, error.reached)
            outcome["time_limit"] = case.time_limit if case.time_limit < math.inf else None
            outcome["notes"] = outcome["notes"] + self._notes
            yield Run(**labels, **system, **outcome)

    def _labels(self, case: Case) -> dict[str, Any]:
        for file in case.files():
            if file.path not in self._checksums:
                self._checksums[file.path] = _checksum(file.path)
        return {
            "problem": case.problem.label,
            "label": case.label,
            "solver": case.solver.label,
            "preconditioner": case.preconditioner.label,
            "family": family_of(case.problem),
            "settings": case.settings(),
            "checksums": {printable(f.typed): self._checksums[f.path] for f in case.files()},
        }


def _is_due(case: Case, old: Run | None) -> bool:
    """A run that ran out of time stands until it is made again, with more."""
    return old is None or (old.status == TIMED_OUT and case.time_limit > (old.time_limit or 0))


def _overrun(case: Case, reached: Overrun | None) -> dict[str, Any]:
    if reached:
        return _failure(case, "") | overrun_fields(case.time_limit, *reached)
    reason = f"it passed the time limit of {duration(case.time_limit)}, inside one long call"
    return _failure(case, reason) | {"status": TIMED_OUT}


def _failure(case: Case, reason: object) -> dict[str, Any]:
    asked = {"method": case.label, "device": case.device}
    return asked | {"status": ERROR, "reason": printable(str(reason)), "notes": []}


def _checksum(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # reading it fails too, and gives the reason
        return ""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
