"""What a Krylov method provides: its vectors, its start and its step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from krylovgpu.backends.arrays import Array
from krylovgpu.solvers.driver.workspace import Workspace

MOST_FRUITLESS_BREAKDOWNS = 3  # in a row, before a solve is given up


class Iteration(ABC):
    """Solves ``A d = r`` from ``d = 0``, for an `r` whose norm is near 1.

    A step touches the same buffers every time and reads nothing back, so a GPU can record it once.
    """

    r: Array  # filled in before `start`
    square: Array  # after a step, the squared norm of the residual
    coefficients: Array = None  # after a step of CG, its ρ and α
    most_steps: int | None = None  # from one start
    notes: tuple[str, ...] = ()

    @abstractmethod
    def start(self, norm: float) -> None:
        """Begin anew; `norm` is that of `r`."""

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def correction(self, steps: int) -> Array:
        """`d` after that many steps, valid until the next one. The iteration can go on."""


class Method(NamedTuple):
    """What the driver must know of a method."""

    iteration: Callable[[Workspace], Iteration]
    needs_hermitian: bool = False
    is_flexible: bool = False  # it can take a preconditioner that varies
    takes_blocks: bool = False  # `start` and `correction` then ignore their arguments
    # Going over to a Schur complement may raise the residual once, which some methods must not do.
    may_reduce: bool = False
    most_fruitless_breakdowns: int = MOST_FRUITLESS_BREAKDOWNS
