"""What a back end is given to solve many systems on one pattern, and what it reports of each."""

from enum import IntEnum
from typing import NamedTuple

from krylovgpu.backends.arrays import Array, Csr

# The vectors that each method works in, with its residual and its correction. GMRES adds a basis.
WORK_VECTORS = {"cg": 4, "bicgstab": 7, "gmres": 3}


class Ending(IntEnum):
    """How a member's solve ended. The first ones have the names of their statuses."""

    CONVERGED = 0
    MAX_ITERATIONS = 1
    STAGNATED = 2
    DIVERGED = 3
    BREAKDOWN = 4
    INDEFINITE = 5
    NON_FINITE = 6
    # Faults in the input, which kernels look for as they read it.
    NON_FINITE_INPUT = 7
    ASYMMETRIC_INPUT = 8
    NOT_YET = 9


class Rules(NamedTuple):
    """What all members share. The CUDA sources get their struct from here."""

    rtol: float
    atol: float
    maxiter: int
    restart: int  # 0 for a method that keeps no basis
    is_jacobi: bool
    is_guarded: bool
    is_scaled: bool
    needs_hermitian: bool
    checks_hermitian: bool
    asymmetry: float  # the tolerance of that check
    eps: float
    # The constants of the outer loop, under the names that they have in `solvers/driver/`.
    rounding: float
    most_rounding: float
    guard: float
    loose_tolerance: float
    within_luck: float
    gain_after_missed_target: float
    gain_otherwise: float
    most_fruitless_runs: int
    most_fruitless_breakdowns: int

    @property
    def hessenberg_size(self) -> int:
        """GMRES keeps cosines, sines, a right-hand side, and a triangle packed by columns."""
        return 3 * self.restart + self.restart * (self.restart + 1) // 2


class Batch(NamedTuple):
    """At least one member, of at least one row. The first three arrays are on the host."""

    pattern: Csr
    diagonal: Array  # the position of each row's diagonal entry, or −1
    mirrors: Array  # that of the entry across the diagonal from each, or −1; only for the check
    values: Array  # a row for each member, of the type of `b` or of the widened one
    b: Array
    x0: Array  # or `None`
    method: str
    rules: Rules


class Figures(NamedTuple):
    """The rows of one array of doubles, with an entry for each member."""

    endings: Array
    steps: Array  # after `ASYMMETRIC_INPUT`, the position of the first such entry
    residuals: Array
    scaled_residuals: Array
