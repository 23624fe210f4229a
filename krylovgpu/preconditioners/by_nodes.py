"""The `interleaved` option, for systems that are numbered one component after another."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, InputError, ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import zero_pivot
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.permuted import Permuted
from krylovgpu.preconditioners.block_size import require_whole_blocks
from krylovgpu.sparse.blocks import GUESSED_SIZES, detect_components
from krylovgpu.sparse.ordering import Permutation

Interleaved: TypeAlias = bool | Literal["auto"]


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


def node_by_node(
    backend: Backend, csr: Csr, count: int, user: str, set_up: Callable[[Csr, Array], Operator]
) -> Operator:
    """`set_up` gets the matrix with each node's unknowns together, and its rows' old numbers."""
    order = backend.xp.arange(csr.n, dtype=np.int32).reshape(count, -1).T.ravel()
    permutation = Permutation(backend, csr, order)
    try:
        return Permuted(permutation, set_up(permutation.apply(csr), order))
    except ZeroPivotError as error:
        row = int(order[error.row - FIRST_ROW.get()])
        remedy = "Check block_size and interleaved, or permute large entries onto the diagonal."
        raise zero_pivot(user, row, error.kind, remedy) from None
