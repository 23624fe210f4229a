"""The progress bar and the final table. Users' names pass as `Text`, never as markup."""

from itertools import compress
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from krylovgpu.experiments import tables
from krylovgpu.experiments.records import Results, Run

_WIDTH_IN_FILES = 400  # so that no row of a log is folded
# A terminal that is too narrow for the names, the residuals and the other figures loses these.
_WIDTH_OF_FIGURES, _DISPENSABLE = 55, ("Residual", "Error in x")


class Progress:
    """A bar in a terminal, and a line for each run in a log."""

    def __init__(self, planned: int, missing: int, wanted: bool) -> None:
        self._console = Console(stderr=True, quiet=not wanted)
        self._planned, self._done = planned, planned - missing
        current = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = progress.Progress(
            progress.BarColumn(24),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=current),
            console=self._console,
            expand=True,
            transient=True,
            refresh_per_second=2,
            disable=not (wanted and self._console.is_interactive),
        )
        self._task = self._bar.add_task("", total=planned, completed=self._done)

    def __enter__(self) -> Self:
        if self._done:
            self._say(f"Resuming after {self._done:,} of {self._planned:,} runs.")
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.live.stop()

    def begin(self, problem: str, method: str) -> None:
        self._bar.update(self._task, description=f"{problem}: {method}")

    def advance(self, run: Run) -> None:
        self._done += 1
        self._bar.advance(self._task)
        if self._bar.disable:
            self._say(f"[{self._done}/{self._planned}] {run.problem}: {run.label}: {run.status}")

    def _say(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)


def print_table(results: Results) -> None:
    """A row for each run under its problem; the reasons for failures follow as footnotes."""
    console = Console()
    if not console.is_terminal and not console.is_jupyter:
        console.width = _WIDTH_IN_FILES
    room = console.width - max(len(run.label) + len(run.status) for run in results.runs)
    room -= max(len(tables.residual_cell(run)) for run in results.runs)
    shown = [room >= _WIDTH_OF_FIGURES or name not in _DISPENSABLE for name in tables.HEADINGS]
    headings = compress(tables.HEADINGS, shown)
    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    names = Column(Text(results.name), overflow="fold"), Column("Status", overflow="fold")
    table = Table(*names, *figures, box=box.HORIZONTALS, show_edge=False, padding=(0, 0, 0, 1))
    footnotes: dict[str, int] = {}
    for problem, runs in tables.by_problem(results.runs).items():
        table.add_row(Text(problem, "bold"))
        for run in runs:
            status = Text(run.status, "" if run.converged else "red")
            if run.reason:
                status.append(f" [{footnotes.setdefault(run.reason, len(footnotes) + 1)}]")
            label = Padding.indent(Text(run.label), 2)
            table.add_row(label, status, *compress(tables.cells(run), shown))
        table.add_section()
    console.print(table)
    console.print()
    for reason, number in footnotes.items():
        console.print(Text(f"[{number}] {reason}"), soft_wrap=True)
