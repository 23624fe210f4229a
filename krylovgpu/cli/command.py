"""The entry point, which gathers the subcommands and turns errors into messages."""

import io
import sys

import typer

from krylovgpu.cli.exit_codes import UNUSABLE_INPUT
from krylovgpu.cli.experiment import plot, run
from krylovgpu.cli.info import info
from krylovgpu.cli.solve import solve
from krylovgpu.errors import KrylovError

app = typer.Typer(
    help="Krylov solvers for large sparse systems, on NVIDIA GPUs and CPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (solve, run, plot, info):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot spell
    try:
        app(prog_name="krylovgpu")
    except (KrylovError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(UNUSABLE_INPUT)
