"""Bringing each node's unknowns together: from separate components, and from separate ranks."""

from collections.abc import Callable
from operator import itemgetter
from typing import Literal, TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.shared.halo import Halo
from krylovgpu.errors import FIRST_ROW, InputError, ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.across_ranks import Redistributed
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.permuted import Permuted
from krylovgpu.preconditioners.block_size import require_whole_blocks
from krylovgpu.sparse.blocks import GUESSED_SIZES, detect_components
from krylovgpu.sparse.ordering import Permutation

Interleaved: TypeAlias = bool | Literal["auto"]
# It gets the matrix with each node's unknowns together, and a function that orders a vector so.
SetUp: TypeAlias = Callable[[Csr, Callable[[Array], Array]], Operator]
_REMEDY = "Check block_size and interleaved, or permute large entries onto the diagonal."


def check_interleaved(given: Interleaved) -> None:
    if not (isinstance(given, str) and given == "auto"):
        options.flag("interleaved, unless it is 'auto',", given)


def separate_components(
    backend: Backend, csr: Csr, interleaved: Interleaved, block_size: int | None
) -> int:
    """How many components follow one another in `csr`; 1 if a node's unknowns are consecutive."""
    if interleaved == "auto":
        return detect_components(backend, csr, [block_size] if block_size else GUESSED_SIZES)
    if interleaved:
        return 1
    count = int(block_size or detect_components(backend, csr))
    if count == 1 and not block_size:
        raise InputError("interleaved=False needs block_size: the pattern shows no components")
    require_whole_blocks(csr, count)
    return count


def node_by_node(backend: Backend, csr: Csr, count: int, user: str, set_up: SetUp) -> Operator:
    """For `count` components that follow one another."""
    if csr.halo:
        rows = _whole_nodes(csr.halo, count)
        old_rows = rows // count + rows % count * (csr.halo.total // count)
        return Redistributed(backend, csr, old_rows, set_up, (user, _REMEDY))
    order = backend.xp.arange(csr.n, dtype=np.int32).reshape(count, -1).T.ravel()
    permutation = Permutation(backend, csr, order)
    try:
        return Permuted(permutation, set_up(permutation.apply(csr), itemgetter(order)))
    except ZeroPivotError as error:
        row = int(order[error.row - FIRST_ROW.get()])
        raise zero_pivot(user, row, error.kind, _REMEDY) from None


def with_whole_nodes(backend: Backend, csr: Csr, size: int, user: str, set_up: SetUp) -> Operator:
    """A node whose rows lie on two ranks moves to the later one."""
    if csr.halo and (csr.halo.bounds % size).any():
        return Redistributed(backend, csr, _whole_nodes(csr.halo, size), set_up, (user, _REMEDY))
    return set_up(csr, lambda vector: vector)


def _whole_nodes(halo: Halo, size: int) -> Array:
    return np.arange(halo.first // size * size, (halo.first + halo.n) // size * size)
