"""What becomes of the results that a folder already holds."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from krylovgpu.errors import InputError
from krylovgpu.experiments import figures, report, storage, tables
from krylovgpu.experiments.records import Results
from krylovgpu.plotting.files import FORMATS

WAYS_OUT = "Choose another folder, or replace the results with --overwrite"

_OUTPUTS = (storage.RESULTS, storage.JOURNAL, tables.CSV, report.REPORT)


def refuse(folder: Path) -> None:
    for name in _OUTPUTS:
        if (folder / name).exists():
            resume = ", or go on from them with --resume" if name == storage.RESULTS else ""
            raise InputError(f"{folder / name} already exists. {WAYS_OUT}{resume}.")


def remove(folder: Path) -> None:
    """Remove what an earlier experiment wrote, and nothing else."""
    with suppress(InputError):
        remove_figures(storage.load(folder), folder, FORMATS)
    for name in _OUTPUTS:
        (folder / name).unlink(missing_ok=True)


def remove_figures(results: Results, folder: Path, formats: Iterable[str]) -> None:
    for figure, ending in itertools.product(figures.figures_of(results), formats):
        (folder / f"{figure.stem}.{ending}").unlink(missing_ok=True)
