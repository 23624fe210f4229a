"""What a Krylov method provides: its vectors, its start and its step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from krylovgpu.backends.arrays import Array, DType, widened
from krylovgpu.backends.protocol import Backend, Operator
from krylovgpu.backends.ranks import Ranks
from krylovgpu.preconditioners.inverse import Inverse


@dataclass(frozen=True)
class Workspace:
    """What a method works with. Its vectors and scalars live on the back end's device."""

    backend: Backend
    n: int
    dtype: DType
    A: Operator
    M: Inverse
    monitor: Array
    ranks: Ranks
    all_rows: int  # on all ranks together
    width: int  # of its batches; each column has scalars of its own
    new_operand: Callable[[], Array] | None = None

    def vector(self) -> Array:
        return self.backend.vector_block(self.n, self.width, self.dtype)

    def operand(self) -> Array:
        """A vector that `A` can multiply."""
        return (self.new_operand or self.vector)()

    def scalars(self, count: int) -> Array:
        return self.backend.vector_block(count, self.width, widened(self.dtype))

    def total(self, sums: Array) -> None:
        """Complete a kernel's sums across ranks."""
        self.ranks.total(self.backend, sums)

    def kernels(self, family: str, sums: int = 2) -> Any:
        return self.backend.kernels(family, self.n, self.dtype, sums, self.width)


class Iteration(ABC):
    """Solves ``A d = r`` from ``d = 0``, for an `r` whose norm is near 1.

    A step touches the same buffers every time and reads nothing back, so a GPU can record it once.
    """

    r: Array  # filled in before `start`
    square: Array  # after a step, the squared norm of the residual
    coefficients: Array = None  # after a step of CG, its ρ and α
    takes_blocks = False  # `start` and `correction` then ignore their arguments
    most_steps: int | None = None  # from one start
    notes: tuple[str, ...] = ()
    first_row_scale: Array = 1.0  # the norm that is near 1 has the first entry of `r` over this
    most_fruitless_breakdowns = 3  # in a row, before the solve is given up

    @abstractmethod
    def start(self, norm: float) -> None:
        """Begin anew; `norm` is that of `r`."""

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def correction(self, steps: int) -> Array:
        """`d` after that many steps, valid until the next one. The iteration can go on."""
