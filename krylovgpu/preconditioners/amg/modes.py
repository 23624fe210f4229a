"""Near-null vectors: the user's own, the default ones, and those of a solid."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from krylovgpu import backends
from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr, narrowed, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs.options import flag, natural_type, refuse_complex
from krylovgpu.inputs.vectors import Vectors, as_array, copied
from krylovgpu.preconditioners.amg.centres import with_one_centre
from krylovgpu.sparse.sampling import total_rows

_NAME = "near_nullspace"
_MOST_MODES = 32


class Modes:
    """A copy of the user's vectors, on their device. Options stay immutable, hashable and short."""

    def __init__(self, given: Any) -> None:
        array = as_array(_NAME, given)
        if array.ndim not in (1, 2) or not 1 <= (*array.shape, 1)[1] <= _MOST_MODES:
            raise InputError(
                f"{_NAME} has shape {array.shape}; it must be (n,) or (n, k), with a vector in "
                f"each column and k from 1 to {_MOST_MODES}"
            )
        self._vectors = Vectors(_NAME, copied(array), natural_type(_NAME, array.dtype))

    def for_matrix(self, backend: Backend, A: Csr) -> Array:
        """As an ``(n, k)`` array on `backend`, each column with a largest entry of 1."""
        vectors = Vectors.checked(_NAME, self._vectors.array, A.n)
        refuse_complex(_NAME, vectors.dtype, A.dtype)
        columns = vectors.finite_columns(backend, widened(A.dtype))
        columns = with_one_centre(backend, A, columns)
        if total_rows(A):
            sizes = backend.to_host(abs(columns).max(axis=1)) if A.n else np.zeros(len(columns))
            sizes = np.max(ranks_of(A).gather(sizes), axis=0)
            if (empty := first_true(sizes == 0)) is not None:
                raise InputError(f"column {empty} of {_NAME} is zero")
            columns = columns / backend.adopt(sizes[:, None])
        return backend.xp.ascontiguousarray(columns.T)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(backends.get("cpu").adopt(self._vectors.array), dtype)

    def __repr__(self) -> str:
        return f"<{self._vectors.count} vector{'' if self._vectors.count == 1 else 's'}>"


def constant_modes(backend: Backend, n: int, block: int) -> Array:
    """For each unknown of a node, the vector that is 1 there and 0 in the others."""
    return backend.xp.tile(backend.xp.eye(block), (n // block, 1))


def rigid_body_modes(
    coordinates: ArrayLike, *, interleaved: bool = True, centre: ArrayLike | None = None
) -> Array:
    """The translations and rotations of a solid, as the `near_nullspace` of `AMG`.

    Parameters
    ----------
    coordinates : array of shape (nodes, 2) or (nodes, 3)
        Unknown ``d * node + axis`` must be the displacement of that node along that axis.
    interleaved : bool
        `False` if that displacement is unknown ``nodes * axis + node`` instead.
    centre : array of shape (2,) or (3,), optional
        The point about which it rotates; by default the mean of the nodes. Ranks that each pass
        their own nodes should name the same one.

    Returns
    -------
    array of shape (2 * nodes, 3) or (3 * nodes, 6)
        In the array library of `coordinates`; float64, unless that is JAX without 64-bit types.

    Examples
    --------
    >>> rigid_body_modes([[0, 0], [2, 0]])
    array([[ 1.,  0.,  0.],
           [ 0.,  1., -1.],
           [ 1.,  0.,  0.],
           [ 0.,  1.,  1.]])
    """
    array = as_array("coordinates", coordinates)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise InputError(
            f"coordinates has shape {array.shape}; it must be (nodes, 2) or (nodes, 3), with a "
            "node in each row"
        )
    (nodes, dimensions), dtype = array.shape, np.dtype(np.float64)
    given = Vectors.checked("coordinates", coordinates, nodes)
    if given.dtype.kind == "c":
        raise InputError("coordinates must be real")
    backend = backends.get(backends.home_of(array))
    with backend.active():
        axes = given.finite_columns(backend, dtype)
        if centre is not None:
            point = Vectors.checked("centre", centre, dimensions)
            refuse_complex("centre", point.dtype, dtype)
            axes = axes - point.finite_columns(backend, dtype)[0, :, None]
        elif nodes:
            axes = axes - axes.mean(axis=1, keepdims=True)  # far away, rotations look like shifts
        planes = list(combinations(range(dimensions), 2))
        modes = backend.xp.zeros((nodes, dimensions, dimensions + len(planes)), dtype)
        modes[:, :, :dimensions] = backend.xp.eye(dimensions)
        for column, (first, second) in enumerate(planes, start=dimensions):
            modes[:, first, column] -= axes[second]
            modes[:, second, column] += axes[first]
        if not flag("interleaved", interleaved):
            modes = modes.swapaxes(0, 1)
        modes = modes.reshape(nodes * dimensions, dimensions + len(planes))
        if not given.can_return(dtype):
            modes = modes.astype(narrowed(dtype))
        return given.deliver(backend, modes)
