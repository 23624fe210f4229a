"""How much fill is affordable. SuperLU cannot be interrupted, so that is settled beforehand."""

from typing import NamedTuple

import numpy as np

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.sparse.matching import any_full_diagonal, on_host

SMALL_ROWS = 5000  # even dense factors of this size take only seconds
MOST_HOST_ENTRIES = 10_000_000  # for a matching or ILUT
# In reverse Cuthill-McKee order. The envelope bounds the work of incomplete factors, and the
# widest front is about the size of the dense block in complete ones.
_MOST_ENVELOPE = 400_000_000
_WIDEST_FRONT = 1500


class Affordable(NamedTuple):
    incomplete: bool
    complete: bool


def affordable_factors(backend: Backend, csr: Csr) -> Affordable:
    """Raises `ZeroPivotError` if a large matrix is structurally singular."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if csr.n <= SMALL_ROWS:
        return Affordable(True, True)
    if csr.nnz > MOST_HOST_ENTRIES:
        return Affordable(False, False)
    A = on_host(backend, csr)
    graph = A[any_full_diagonal(A, "ILUT")].astype(bool)
    graph = (graph + graph.T).tocsr()
    position = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    # A row is in the front from its first neighbour's turn until its own.
    entering = np.minimum.reduceat(position[graph.indices], graph.indptr[:-1])
    fronts = np.cumsum(np.bincount(entering, minlength=csr.n) - 1)
    incomplete = bool(fronts.sum() <= _MOST_ENVELOPE)
    return Affordable(incomplete, incomplete and bool(fronts.max() <= _WIDEST_FRONT))
