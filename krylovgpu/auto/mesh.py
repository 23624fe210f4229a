"""The shape of a matrix's graph, from how fast the neighbourhoods of a few rows grow."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.sparse.sampling import Extent, Rows

_CENTRES, _SAMPLE_ENTRIES, _LONGEST_ROW = 12, 5000, 200
# Two steps from a node reach under 3 times as many as one does on a plane, and 3.5 to 5 in space.
_GROWTH_IN_SPACE = 3.3
_BRANCHING = 0.8  # of the paths of two steps, which end at different nodes


class Mesh(NamedTuple):
    across: float  # about how many points it is across
    is_network: bool = False  # neighbours share few neighbours, so all paths are short


def mesh_of(backend: Backend, csr: Csr, sample: Rows) -> Mesh:
    if not len(sample.columns):
        return Mesh(1.0)
    whole = Extent.of(csr)
    distances = np.sort(abs(sample.columns - sample.rows))
    by_band = whole.n / max(1, int(distances[len(distances) * 9 // 10]))
    if by_band > whole.n ** (1 / 3) / 2:  # only a mesh can be numbered with so narrow a band
        return Mesh(max(by_band, (whole.n * min(1, 27 / whole.mean_length)) ** (1 / 3)))
    count = min(_CENTRES, max(3, int(_SAMPLE_ENTRIES / whole.mean_length**2)))
    is_used = (sample.owners < count) & (sample.lengths[sample.owners] <= _LONGEST_ROW)
    centres, near = (
        sample.owners[is_used],
        Rows.of(backend, csr, sample.columns[is_used], _LONGEST_ROW),
    )
    is_short = near.lengths[near.owners] <= _LONGEST_ROW
    keys = np.sort((centres[near.owners] * whole.n + near.columns)[is_short])
    first, second = len(centres), 1 + np.count_nonzero(np.diff(keys))
    if not len(keys):
        return Mesh(by_band)
    dimensions = 3 if second > _GROWTH_IN_SPACE * first else 2
    # An element of high order, or a node with several unknowns, is still about one point.
    points = whole.n * min(1, 3**dimensions / whole.mean_length)
    is_network = second > _BRANCHING * (len(keys) - first) and dimensions == 3
    return Mesh(max(by_band, points ** (1 / dimensions)), bool(is_network))
