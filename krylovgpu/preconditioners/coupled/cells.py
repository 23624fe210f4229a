"""Whether the cells of a reservoir Jacobian, and the pressure in them, are where the user says.

A flux depends on the pressure on both sides of a face, but on saturations only upstream.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.sparse.blocks import GUESSED_SIZES
from krylovgpu.sparse.sampling import entries_at, sample_entries, total_rows

_ONE_WAY_BELOW, _TWO_WAY_FROM, _FEWEST_SAMPLES = 0.85, 0.98, 100


class Cells(NamedTuple):
    size: int = 1
    interleaved: bool = True


class _Couplings:
    """A sample of those between cells."""

    def __init__(self, backend: Backend, A: Csr) -> None:
        self._backend, self._A = backend, A
        rows, columns, values = sample_entries(backend, A)
        self._rows, self._columns = rows[values != 0], columns[values != 0]

    def two_way_shares(self, size: int, interleaved: bool = True) -> Array:
        """For each place in a cell, how often its unknown acts across a face both ways; or NaN."""
        backend, A, count = self._backend, self._A, total_rows(self._A) // size
        by_cell, by_place = (size, 1) if interleaved else (1, count)
        (i, equations), (j, places) = (
            (each // by_cell % count, each // by_place % size)
            for each in (self._rows, self._columns)
        )
        rows, columns = j * by_cell + equations * by_place, i * by_cell + places * by_place
        has_mirror = entries_at(backend, A, rows, columns) != 0
        totals = np.bincount(places[i != j], minlength=size)
        shares = np.bincount(places[i != j], has_mirror[i != j], size) / np.maximum(totals, 1)
        return np.where(totals < _FEWEST_SAMPLES, np.nan, shares)


def find_pressure(backend: Backend, A: Csr, guesses: Iterable[Cells]) -> tuple[Cells, int] | None:
    """The first of the guesses in which just one unknown acts both ways, and its place."""
    couplings = _Couplings(backend, A)
    for cells in guesses:
        shares = couplings.two_way_shares(*cells)
        if (shares >= _ONE_WAY_BELOW).sum() == 1 and np.nanmax(shares) >= _TWO_WAY_FROM:
            return cells, int(np.nanargmax(shares))
    return None


def check_pressure(backend: Backend, A: Csr, size: int, place: int) -> None:
    """It complains only if another choice is clearly right."""
    couplings = _Couplings(backend, A)
    if couplings.two_way_shares(size)[place] >= _ONE_WAY_BELOW:
        return
    for other in (size, *(each for each in GUESSED_SIZES if total_rows(A) % each == 0)):
        for found in np.flatnonzero(couplings.two_way_shares(other) >= _TWO_WAY_FROM):
            raise InputError(
                f"with block_size={size} and pressure={place}, the pressure does not couple "
                f"neighbouring cells both ways, as it does with block_size={other} and "
                f"pressure={found}"
            )
