"""Diagonal scaling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, widened
from krylovgpu.backends.commits import Commit
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import invert_pivots, require_diagonal, take_diagonal
from krylovgpu.operators.diagonal import Diagonal
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.options import Preconditioner
from krylovgpu.sparse.algebra import times_vector

_REMEDY = "Use GMRES with ILUT(), or for a saddle point MINRES with Jacobi(absolute=True)."


@dataclass(frozen=True, repr=False, kw_only=True)
class Jacobi(Preconditioner):
    """Divides by the diagonal. The solvers do that inside their own kernels, almost for free.

    Parameters
    ----------
    absolute : bool
        Divide by ``|aᵢᵢ|``, which makes it definite, as MINRES needs. Where that is zero, divide by
        ``Σⱼ |aᵢⱼ|² / |aⱼⱼ|``, the diagonal of a saddle point's Schur complement, or else by 1.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.Jacobi().build([[2, 1], [1, 4]]) @ [1, 1]
    array([0.5 , 0.25])
    """

    absolute: bool = False
    _takes_shared = _is_pointwise = True

    def __post_init__(self) -> None:
        options.flag("absolute", self.absolute)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        return _InverseDiagonal(backend, csr, _definite_weights if self.absolute else _weights)


class _InverseDiagonal(Diagonal):
    def __init__(
        self, backend: Backend, csr: Csr, weights: Callable[[Backend, Csr], Array]
    ) -> None:
        super().__init__(backend, weights(backend, csr))
        self._weights = weights

    def stage(self, csr: Csr) -> Commit:
        return partial(self.backend.xp.copyto, self.diagonal, self._weights(self.backend, csr))


def _weights(backend: Backend, csr: Csr) -> Array:
    positions = require_diagonal(backend, csr, "Jacobi", _REMEDY)
    return invert_pivots(backend, backend.take(csr.values, positions), "Jacobi", _REMEDY)


def _definite_weights(backend: Backend, csr: Csr) -> Array:
    xp, limits, wide = backend.xp, np.finfo(csr.dtype), csr.astype(widened(csr.dtype))
    sizes, squares = abs(take_diagonal(backend, wide)), wide.with_values(abs(wide.values) ** 2)
    with np.errstate(all="ignore"):
        inverses = xp.where(sizes > 0, 1 / sizes, 0)
        weights = xp.where(sizes > 0, inverses, 1 / times_vector(backend, squares, inverses))
    is_usable = (weights > float(limits.tiny)) & (weights < float(limits.max))
    return xp.where(is_usable, weights, 1).astype(csr.dtype)
