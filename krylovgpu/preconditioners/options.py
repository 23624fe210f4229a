"""Options: values that say how to build an operator from a matrix."""

from abc import ABC, abstractmethod
from dataclasses import fields
from numbers import Number
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import Ranks
from krylovgpu.errors import InputError
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.options import is_default
from krylovgpu.operators.across_ranks import OnDiagonalBlock
from krylovgpu.operators.built import Built
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.built import BuiltPreconditioner
from krylovgpu.sparse.algebra import diagonal_block

Precision: TypeAlias = Literal["auto", "full", "single"]


class Options(ABC):
    """A preconditioner's, a `Krylov`, or what stands for a user's own preconditioner."""

    _needs_hermitian: ClassVar[bool] = False
    _follows_updates: ClassVar[bool] = True  # the solver refreshes the operator, by its `stage`

    @property
    def _borrowed(self) -> Built | None:
        """What it uses of another owner's, on whose device it must run."""
        return None

    @property
    def _home(self) -> str | None:
        """Where a user's function is known, or assumed, to work."""
        return None

    def _for_method(self, name: str, needs_definite: bool) -> "Options":
        """With what depends on the method filled in. It refuses one that it cannot serve."""
        return self

    def _shared_settings(self) -> object:
        """What must be alike on all ranks for one operator to span them; `None` if none can."""
        return None

    def _spans(self, ranks: Ranks) -> bool:
        """Collective. Ranks whose options differ each keep to their own diagonal block."""
        first, *others = ranks.gather(self._shared_settings())
        return first is not None and all(theirs == first for theirs in others)

    def _operator_for(
        self, backend: Backend, A: Csr | UserFunction, dtype: DType, may_reduce: bool = False
    ) -> Operator:
        """`_operator`, for any matrix. Collective for a shared one."""
        if not (isinstance(A, Csr) and A.halo):
            return self._operator(backend, A, dtype, may_reduce)
        if self._spans(A.halo.ranks) or not self._follows_updates:
            return self._operator(backend, A, dtype)
        return OnDiagonalBlock(self._operator(backend, diagonal_block(backend, A), dtype))

    @abstractmethod
    def _operator(
        self, backend: Backend, A: Csr | UserFunction, dtype: DType, may_reduce: bool = False
    ) -> Operator:
        """With `may_reduce` it may be `Permuted`, and leave out the first rows of that order.

        It is then for the Schur complement of those rows, which are coupled only to the others.
        """


class Preconditioner(Options):
    """Immutable options. Pass them to a solver, or `build` an operator from them."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _takes_shared: ClassVar[bool] = False  # its `_set_up` takes a matrix with a halo
    _is_pointwise: ClassVar[bool] = False  # built on its own, it needs only a rank's own block

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> BuiltPreconditioner:
        """Set up for the stored matrix `A`, and return a built preconditioner.

        `device` is as for a solver. ``check=False`` skips the test for symmetry.
        """
        return BuiltPreconditioner(self, A, device, check)

    @abstractmethod
    def _set_up(self, backend: Backend, csr: Csr) -> Operator: ...

    def _shared_settings(self) -> object:
        return _without_arrays(self) if self._takes_shared else None

    def _set_up_reduced(self, backend: Backend, csr: Csr) -> Operator:
        return self._set_up(backend, csr)

    def _operator(
        self, backend: Backend, A: Csr | UserFunction, dtype: DType, may_reduce: bool = False
    ) -> Operator:
        if not isinstance(A, Csr):
            raise InputError(
                f"{self!r} needs the entries of A, and a LinearOperator has none. Build it from a "
                f"stored approximation of A: preconditioner=kg.{self!r}.build(approximation)"
            )
        operator = (self._set_up_reduced if may_reduce else self._set_up)(backend, A)
        operator.label = operator.label or repr(self)
        return operator

    def __repr__(self) -> str:
        positional_first = sorted(fields(self), key=lambda field: field.kw_only is True)
        settings = ((field, getattr(self, field.name)) for field in positional_first)
        changed = (
            f"{field.name}={value!r}"
            for field, value in settings
            if not is_default(value, field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _without_arrays(value: Any) -> object:
    """Each rank has its own part of those."""
    if isinstance(value, Preconditioner):
        return type(value).__name__, _without_arrays(tuple(vars(value).values()))
    if isinstance(value, tuple):
        return tuple(map(_without_arrays, value))
    return value if isinstance(value, str | Number | np.generic | None) else type(value).__name__
