"""What becomes of the results that a folder already holds."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from krylovgpu.errors import InputError
from krylovgpu.experiments import figures, report, storage, tables
from krylovgpu.experiments.records import Results

WAYS_OUT = "Choose another folder, or replace the results with --overwrite"

_OUTPUTS = (storage.RESULTS, storage.JOURNAL, tables.CSV, report.REPORT)


def refuse(folder: Path) -> None:
    for name in _OUTPUTS:
        if (folder / name).exists():
            resume = ", or go on from them with --resume" if name == storage.RESULTS else ""
            raise InputError(f"{folder / name} already exists. {WAYS_OUT}{resume}.")


def to_replace(folder: Path) -> Results | None:
    """The results in `folder`, if they can be read. They are left in results.json alone."""
    try:
        before = storage.load(folder)
    except InputError:
        return None
    if (folder / storage.JOURNAL).exists():  # its runs must never be taken for the new ones'
        storage.write(before, folder)
    return before


def figure_files(results: Results, folder: Path, formats: Iterable[str]) -> set[Path]:
    pairs = itertools.product(figures.figures_of(results), formats)
    return {folder / f"{figure.stem}.{ending}" for figure, ending in pairs}
