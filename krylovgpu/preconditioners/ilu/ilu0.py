"""Incomplete LU factorisation with no fill, by rows or by blocks."""

import cmath
from dataclasses import dataclass
from functools import partial
from numbers import Complex

import numpy as np

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend, Boost
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.ilu.elimination import Elimination, row_values
from krylovgpu.preconditioners.ilu.factorization import BlockFactorization, Factorization
from krylovgpu.preconditioners.ilu.matched import MatchedFactors
from krylovgpu.triangular.triangle import Triangle

_REMEDY = (
    "Pass matching=True to bring large entries to the diagonal, or boost=(tol, value) to replace "
    "small pivots."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class ILU0(Factorization):
    """Incomplete LU with no fill, for a general matrix whose diagonal has no zeros.

    ``L U = A`` holds on the pattern of `A`, and `L` has a unit diagonal.

    Parameters
    ----------
    ordering : {"auto", "natural", "multicolor", "rcm"}
        ``"natural"`` gives the textbook factors on every device. ``"multicolor"`` needs more steps,
        each far faster on a GPU.
    precision : {"auto", "full", "single"}
        In which the factors are applied. The solve keeps its own precision and tolerance.
    method : {"auto", "native", "cusparse"}
        On a GPU, our own kernels or cuSPARSE's `csrilu02`; ``"auto"`` takes ours. The CPU has
        only its own, and uses those for all three.
    boost : (float, number), optional
        ``(tol, value)``: a pivot with ``|pivot| ≤ tol``, or a missing one, becomes `value`.
    matching : bool
        First permute the rows to bring large entries to the diagonal, and scale those to about 1.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.ILU0(ordering="natural").build([[2, 1], [1, 4]]).U.toarray()
    array([[2. , 1. ],
           [0. , 3.5]])
    """

    boost: Boost | None = None
    matching: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        options.flag("matching", self.matching)
        if self.boost is not None:
            object.__setattr__(self, "boost", _checked_boost(self.boost))

    def _factors(
        self, backend: Backend, csr: Csr, block: int, choices: tuple[str, ...], reduce: bool
    ) -> Operator:
        reduce &= not (self.matching or self._boosts())  # A's diagonal may be unfit to divide by
        factorize = partial(super()._factors, backend, block=block, choices=choices, reduce=reduce)
        if self.matching:
            return MatchedFactors(backend, csr, type(self).__name__, factorize)
        return factorize(csr)

    def _elimination(self) -> type[Elimination]:
        return _Lu

    def _boosts(self) -> bool:
        return self.boost is not None


@dataclass(frozen=True, repr=False)
class BlockILU0(BlockFactorization, ILU0):
    """Incomplete LU by dense blocks, for a matrix with several unknowns at each node.

    It equals `ILU0` on the pattern with its blocks filled out, and takes the same options besides
    `block_size`. Orderings move whole blocks.

    Parameters
    ----------
    block_size : int, optional
        At most 32, and a divisor of the number of rows. By default that of a BSR matrix, or the
        size from 2 to 8 that fits the pattern best.

    Examples
    --------
    >>> import krylovgpu as kg
    >>> kg.BlockILU0().build(kg.gallery.elasticity((4, 4, 4))).notes
    ('found 3×3 blocks',)
    """


def _checked_boost(boost: object) -> Boost:
    if isinstance(boost, tuple | list) and len(boost) == 2:
        tolerance, value = boost
        if isinstance(value, Complex) and value != 0 and cmath.isfinite(value):
            return options.non_negative("the tol of boost", tolerance), np.asarray(value).item()
    raise InputError(f"boost must be (tol, value) with a finite, nonzero value, not {boost!r}")


class _Lu(Elimination):
    settings: ILU0

    def _analyse(self, filled: Csr) -> None:
        backend, first, boost = self.backend, self.pattern.eliminated, self.settings.boost
        if boost is not None:
            options.refuse_complex("the boost value", np.result_type(boost[1]), filled.dtype)
        self._pivots = self._pivot_positions(filled, _REMEDY)
        kept = filled.pattern().with_values(filled.values) if self.pattern.is_as_given else filled
        self._factorizer = backend.factorizer(kept, self._plan("ilu0", boost))
        self.lower = Triangle.of(backend, filled, lower=True, unit=True, first=first)
        self.upper = Triangle.of(backend, filled, lower=False, first=first)

    def factorize(self, filled: Csr) -> tuple[Array, tuple[str, ...]]:
        factors = filled.with_values(self.backend.xp.empty_like(filled.values))
        if rows := self._eliminate(factors, filled.values):
            row = next((row for row in rows if self._is_spoilt(factors, row)), rows[0])
            raise self._zero_pivot(row, "numerical", _REMEDY)
        if boost := self.settings.boost:
            count = int((factors.values[self._pivots] == factors.dtype.type(boost[1])).sum())
            if count:
                return factors.values, (f"boosted {count} of {factors.n} pivots to {boost[1]:g}",)
        return factors.values, ()

    def _pivots_in(self, factors: Csr) -> Array:
        return self._pivots

    def _is_spoilt(self, factors: Csr, row: int) -> bool:
        entries = self.backend.to_host(row_values(factors, row))
        pivot = entries[int(self._pivots[row] - factors.indptr[row])]
        with np.errstate(all="ignore"):
            return not (np.isfinite(entries).all() and np.isfinite(1 / pivot))
