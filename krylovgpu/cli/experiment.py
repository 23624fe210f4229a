"""`krylovgpu run` and `krylovgpu plot`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from krylovgpu import experiments
from krylovgpu.cli.exit_codes import INTERRUPTED, UNSOLVED
from krylovgpu.errors import InputError
from krylovgpu.experiments.config.plan import read_plan
from krylovgpu.experiments.figures import redraw
from krylovgpu.experiments.records import ERROR
from krylovgpu.experiments.report import REPORT
from krylovgpu.plotting.files import FORMATS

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
        cases = read_plan(config).cases
        for case in cases:
            print(f"{case.problem.label}: {case.label}")
        print(f"{len(cases):,} run{'s' * (len(cases) > 1)}")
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


def plot(
    folder: Annotated[Path, typer.Argument(help="The output of `krylovgpu run`.")],
    formats: Annotated[
        list[Format] | None,
        typer.Option("--format", case_sensitive=False, help="By default png; may be repeated."),
    ] = None,
) -> None:
    """Draw the figures of an experiment, finished or not, into its folder."""
    for path in redraw(folder, formats or ["png"]):
        print(path)
