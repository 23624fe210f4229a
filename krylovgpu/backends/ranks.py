"""The processes that share a system, as solvers see them. `distributed/` implements this on MPI."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeVar

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend

Value = TypeVar("Value")


class Ranks:
    """One process on its own, for which all of this is trivial. Every method is collective."""

    size, rank = 1, 0
    rank_on_node: int | None = None

    def total(self, backend: Backend, sums: Array) -> None:
        """Complete partial sums in place."""

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def agreeing(self) -> AbstractContextManager[None]:
        """Around work with no communication: an error on one rank is raised on all."""
        return nullcontext()


ALONE = Ranks()


class Coupling(Protocol):
    """A rank's entries outside its diagonal block."""

    def on_pattern(self, old: "Coupling") -> "Coupling":
        """These values on an earlier pattern, of which they may fill a part."""

    def require_hermitian(self, backend: Backend, block: Csr, user: str) -> None:
        """Collective. The diagonal block gives the scale, and is not tested."""

    def row_maxima(self) -> Array:
        """On the host, the largest magnitude in each of the rank's rows."""

    def product(
        self, backend: Backend, dtype: DType, position: Array | None
    ) -> Callable[[Any], Any]:
        """From the diagonal block's operator to the whole one. `position` renumbers the rows."""


class SharedMatrix(ABC):
    """A matrix of which this process holds some consecutive rows."""

    shape: tuple[int, int]
    nnz: int
    _ranks: Ranks
    _coupling: Coupling
    _block: Any  # the diagonal block, as a SciPy matrix
    _home: str  # where the user kept the rows

    @abstractmethod
    def _like(self, given: Any) -> "SharedMatrix":
        """Collective. `given` as a matrix that is shared out in the same way."""


def ranks_of(A: Any) -> Ranks:
    return A._ranks if isinstance(A, SharedMatrix) else ALONE
