"""The options that the incomplete factorisations share, and the choices behind "auto"."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

from krylovgpu.backends.arrays import Csr, narrowed
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import ZeroPivotError
from krylovgpu.inputs import options
from krylovgpu.operators.operator import Operator
from krylovgpu.operators.permuted import Permuted
from krylovgpu.preconditioners.block_size import (
    check_block_size,
    require_whole_blocks,
    settle_block_size,
)
from krylovgpu.preconditioners.ilu.elimination import Elimination
from krylovgpu.preconditioners.ilu.factors import BuiltFactorization, Factors
from krylovgpu.preconditioners.ilu.last_color import LastColor
from krylovgpu.preconditioners.ilu.pattern import FactorPattern, OrderingName
from krylovgpu.preconditioners.options import Precision, Preconditioner
from krylovgpu.sparse import ordering

MethodName: TypeAlias = Literal["auto", "native", "cusparse"]
# Below this the factors stay in cache, and narrowing them gains nothing.
_SINGLE_FROM_ROWS = 100_000
_LARGEST_BLOCK = 32


@dataclass(frozen=True, repr=False, kw_only=True)
class Factorization(Preconditioner):
    ordering: OrderingName = "auto"
    precision: Precision = "auto"
    method: MethodName = "auto"

    def __post_init__(self) -> None:
        options.choice("ordering", self.ordering, get_args(OrderingName))
        options.choice("precision", self.precision, get_args(Precision))
        options.choice("method", self.method, get_args(MethodName))

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> BuiltFactorization:
        return BuiltFactorization(self, A, device, check)

    @abstractmethod
    def _elimination(self) -> type[Elimination]: ...

    def _boosts(self) -> bool:
        """Whether a pivot may be missing."""
        return False

    def _tries_formula(self) -> bool:
        """Whether the pivots of two colours may come straight from the entries of `A`."""
        return self.method != "cusparse"

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        return self._factors(backend, csr, 1, (), reduce=False)

    def _set_up_reduced(self, backend: Backend, csr: Csr) -> Operator:
        return self._factors(backend, csr, 1, (), reduce=True)

    def _factors(
        self, backend: Backend, csr: Csr, block: int, choices: tuple[str, ...], reduce: bool
    ) -> Operator:
        """`Factors`, unless `reduce` leaves only a diagonal."""
        method = self.method if self.method in backend.factor_methods else "auto"

        def attempt(name: Any, reason: str) -> Operator:
            settled, notes = replace(self, ordering=name, method=method), choices
            if reason:
                notes += (f"chose {name} ordering: {reason}",)
            if self.precision == "auto" and self._gains_from_single(backend, csr, block, name):
                settled = replace(settled, precision="single")
                notes += ("keeps the factors in single precision; the solve keeps its own",)
            pattern = FactorPattern(backend, csr, name, block, with_diagonal=self._boosts())
            if reduce:
                pattern.eliminate_first_color()
            filled = pattern.matrix(csr)
            analyse = partial(self._elimination(), settled, backend, pattern)
            factors: Operator
            if pattern.leaves_one_color:
                factors = LastColor(backend, settled, pattern.eliminated, analyse, filled, notes)
            else:
                factors = Factors(analyse(filled), filled, notes)
            factors.label = repr(settled)
            return Permuted(pattern.permutation, factors) if pattern.permutation else factors

        if self.ordering != "auto":
            return attempt(self.ordering, "")
        name, reason = ordering.choose(backend, csr, block, hermitian=self._needs_hermitian)
        try:
            return attempt(name, reason)
        except ZeroPivotError:
            if name == "natural":
                raise
        return attempt("natural", f"{name} ordering met a zero pivot")

    def _gains_from_single(self, backend: Backend, csr: Csr, block: int, name: str) -> bool:
        """Where the factors are large, stable, and too rough for the rounding to show."""
        if (
            self.ordering == "natural"
            or csr.n < _SINGLE_FROM_ROWS
            or narrowed(csr.dtype) == csr.dtype
        ):
            return False
        if name == "multicolor":
            return True
        return self._needs_hermitian and not ordering.has_narrow_band(backend, csr, block)


@dataclass(frozen=True, repr=False)
class BlockFactorization(Factorization):
    block_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_block_size(self.block_size, _LARGEST_BLOCK)

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        size, notes = settle_block_size(backend, csr, self.block_size, _LARGEST_BLOCK)
        require_whole_blocks(csr, size)
        return replace(self, block_size=size)._factors(backend, csr, size, notes, reduce=False)

    def _set_up_reduced(self, backend: Backend, csr: Csr) -> Operator:
        return self._set_up(backend, csr)
