"""Whether the cells of a reservoir Jacobian, and the pressure in them, are where the user says.

A flux depends on the pressure on both sides of a face, but on saturations only upstream.
"""

import numpy as np

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.sparse.blocks import GUESSED_SIZES
from krylovgpu.sparse.sampling import sample_entries

_ONE_WAY_BELOW, _TWO_WAY_FROM, _FEWEST_SAMPLES = 0.85, 0.98, 100


def check_pressure(backend: Backend, A: Csr, size: int, place: int) -> None:
    """It complains only if another choice is clearly right."""
    rows, columns, values = sample_entries(backend, A)
    rows, columns = rows[values != 0], columns[values != 0]

    def two_way_share(size: int, place: int) -> float:
        counts = (columns % size == place) & (rows // size != columns // size)
        if int(counts.sum()) < _FEWEST_SAMPLES:
            return np.nan
        i, j = rows[counts], columns[counts]
        mirrors = backend.locate(A, j - place + i % size, i - i % size + place)
        return float((backend.take(A.values, mirrors) != 0).mean())

    if two_way_share(size, place) >= _ONE_WAY_BELOW:
        return
    for other in (size, *(each for each in GUESSED_SIZES if A.n % each == 0)):
        for found in range(other):
            if two_way_share(other, found) >= _TWO_WAY_FROM:
                raise InputError(
                    f"with block_size={size} and pressure={place}, the pressure does not couple "
                    f"neighbouring cells both ways, as it does with block_size={other} and "
                    f"pressure={found}"
                )
