from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py import MPI

from krylovgpu.distributed import DistributedMatrix
from tests.support import host, on

WORLD = MPI.COMM_WORLD
RANK, LAST = WORLD.rank, WORLD.size - 1
several_ranks = pytest.mark.skipif(LAST == 0, reason="needs two ranks")
# Each rank's share of the rows. The last rank always has some.
SHARES = {
    "uneven": [3, 1, 7, 2, 4, 1, 5, 3],
    "one empty": [0, 5, 2, 4, 3, 0, 1, 6] if LAST != 2 else [5, 0, 2],
}


def own_rows(n, shares="uneven", unit=1):
    weights = np.cumsum([0, *SHARES[shares][: WORLD.size]]) if LAST else np.array([0, 1])
    bounds = weights * (n // unit) // weights[-1] * unit
    return slice(int(bounds[RANK]), int(bounds[RANK + 1]))


def shared(A, shares="uneven", device="cpu", unit=1):
    rows = own_rows(A.shape[0], shares, unit)
    return DistributedMatrix(on(device, sp.csr_array(A)[rows])), rows


def whole(x):
    return np.concatenate(WORLD.allgather(host(x)))


def is_the_same_everywhere(value):
    return all(theirs == value for theirs in WORLD.allgather(value))


@contextmanager
def raised_everywhere(kind, match):
    with pytest.raises(kind, match=match) as caught:
        yield caught
    assert is_the_same_everywhere((type(caught.value), str(caught.value)))
