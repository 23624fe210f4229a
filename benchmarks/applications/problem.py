"""What every application gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Problem:
    """A system, and what its owner could tell a solver about it."""

    A: sp.csr_array
    b: Array
    coordinates: Array | None = None  # a row for each node
    block_size: int = 1  # the unknowns of a node, which are consecutive
    fields: tuple[int, ...] = ()  # the sizes of a saddle point's consecutive fields
    auxiliary: sp.csr_array | None = None  # a pressure mass matrix, or a discrete gradient
    singular: bool = False  # A annihilates the constants, and b is orthogonal to them


def eliminated(A: Any, b: Array, fixed: Array, x: Array | None = None, **known: Any) -> Problem:
    """Without the unknowns `fixed`, which are zero or have the values in `x`."""
    A, free = sp.csr_array(A), np.setdiff1d(np.arange(len(b)), fixed)
    return Problem(A[free][:, free], (b if x is None else b - A @ x)[free], **known)
