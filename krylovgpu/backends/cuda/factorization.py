"""Our own ILU(0) and IC(0): the launches for `factorization.cu`."""

from itertools import pairwise

import cupy
import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.cuda import level_schedule
from krylovgpu.backends.cuda.launch import Kernels, lanes_for
from krylovgpu.backends.protocol import FactorPlan

_MOST_LAUNCHES = 64
# Waiting rows gain from more lanes, as fewer of them then hold one another up in a warp.
_BLOCKS_A_LANE, _BLOCKS_A_WAITING_LANE = 3.5, 0.5
# So few threads all run at once, and each starts as soon as it can in any order.
_MOST_UNSORTED_THREADS = 2**17
_LONGEST_CHOLESKY_ROW = 2000


def is_slow(csr: Csr, plan: FactorPlan) -> bool:
    """Whether cuSPARSE is the faster. The entries of a row of IC(0) follow one another here."""
    return plan.kind == "ic0" and (csr.facts.longest_row or 0) > _LONGEST_CHOLESKY_ROW


class NativeFactorizer:
    """One launch for each group of independent rows, or one in which rows wait for their inputs."""

    checks_factors = True

    def __init__(self, csr: Csr, plan: FactorPlan) -> None:
        block, groups = plan.block, plan.groups
        self._count, self._pattern = csr.n // block, (csr.indptr, csr.indices)
        self._is_cholesky = plan.kind == "ic0"
        tiny, value = plan.boost or (-1, 0)
        self._boost = (float(tiny), complex(value).real, complex(value).imag)
        is_grouped = groups is not None and len(groups) <= _MOST_LAUNCHES
        share = _BLOCKS_A_LANE if is_grouped else _BLOCKS_A_WAITING_LANE
        lanes = lanes_for(lanes_for(block) * lanes_for(csr.mean_length / block / share))
        order = None
        if groups is None and self._count * lanes > _MOST_UNSORTED_THREADS:
            order = cupy.argsort(level_schedule.levels(csr, True, block)).astype(np.int32)
        self._launches = []
        for first, end in pairwise(groups if groups and is_grouped else (0, csr.n)):
            threads = (end - first) // block * lanes
            kernels = Kernels(
                "factorization", threads, csr.dtype, BLOCK=block, GROUPED=int(is_grouped)
            )
            self._launches.append((kernels, (lanes.bit_length() - 1, first // block, order)))

    def factorize(self, values: Array, given: Array = None) -> int | None:
        state = cupy.empty(2 + self._count, np.int32)
        state.data.memset_async(0xFF, state.nbytes)
        arrays = (*self._pattern, values if given is None else given, values, state)
        for kernels, rows in self._launches:
            if self._is_cholesky:
                kernels.incomplete_cholesky(*rows, *arrays)
            else:
                kernels.incomplete_lu(*rows, *arrays, *self._boost)
        row = state[:1].item()
        return None if row < 0 else row
