"""`krylovgpu run` and `krylovgpu plot`."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from krylovgpu import experiments
from krylovgpu.cli.exit_codes import INTERRUPTED, UNSOLVED
from krylovgpu.errors import InputError
from krylovgpu.experiments.config.plan import Plan, read_plan
from krylovgpu.experiments.figures import redraw
from krylovgpu.experiments.records import ERROR
from krylovgpu.experiments.report import REPORT
from krylovgpu.plotting.files import FORMATS
from krylovgpu.result import duration

Format = StrEnum("Format", list(FORMATS))  # type: ignore[misc]


def run(
    config: Annotated[Path, typer.Argument(help="A YAML file.")],
    output: Annotated[
        Path | None, typer.Option(help="The folder for results, figures and the report.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the finished runs, and make the others.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the config and list its runs.")
    ] = False,
) -> None:
    """Run every combination of the problems, solvers and preconditioners in a config."""
    if dry_run:
        _list_runs(read_plan(config))
        return
    if output is None:
        read_plan(config)
        raise InputError("name a folder for the results with --output DIR")
    try:
        results = experiments.run(config, output, resume=resume, overwrite=overwrite)
    except KeyboardInterrupt as interrupt:
        unsaved = f"No new run was saved, so {output} keeps any earlier results."
        print("Interrupted.", *getattr(interrupt, "__notes__", [unsaved]), file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    print(f"Report: {output / REPORT}")
    if all(each.status == ERROR for each in results.runs):
        print("error: every run ended in an error", file=sys.stderr)
        raise typer.Exit(UNSOLVED)


def _list_runs(plan: Plan) -> None:
    for case in plan.cases:
        limit = f"  (at most {duration(case.time_limit)})" if case.time_limit < math.inf else ""
        print(case.title + limit)
    for case in plan.left_out:
        print(f"left out: {case.title}")
    left_out = f", {len(plan.left_out):,} left out" if plan.left_out else ""
    print(f"{len(plan.cases):,} run{'s' * (len(plan.cases) > 1)}{left_out}")


def plot(
    folder: Annotated[Path, typer.Argument(help="The output of `krylovgpu run`.")],
    formats: Annotated[
        list[Format] | None,
        typer.Option("--format", case_sensitive=False, help="By default png; may be repeated."),
    ] = None,
) -> None:
    """Draw the figures of an experiment, finished or not, into its folder."""
    paths = redraw(folder, formats or ["png"])
    for path in paths:
        print(path)
    if not paths:
        print(
            "The config asks for no figure that these runs give. Change its key `figures`, and "
            "run it with --resume.",
            file=sys.stderr,
        )
