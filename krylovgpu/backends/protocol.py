"""The contract between the back ends and everything that is written once above them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from krylovgpu.backends.arrays import UNSCALED, Array, Csr, DType, Scales
from krylovgpu.backends.batch import Batch, Figures
from krylovgpu.backends.kernel_store import KernelStore
from krylovgpu.errors import DeviceError

Apply: TypeAlias = Callable[[Array, Array], None]  # reads the first, writes the second
Family = TypeVar("Family")
Factorization: TypeAlias = Literal["ilu0", "ic0"]
Boost: TypeAlias = tuple[float, complex]  # a pivot no larger than the first becomes the second


class Outcome(IntEnum):
    """The stop rule's verdict after a step. The CUDA sources get these values from here."""

    RUNNING = 0
    TARGET = 1
    LIMIT = 2
    DIVERGED = 3
    # Faults: a method's kernel reports them, and the step that met one does not count.
    BREAKDOWN = 4
    INDEFINITE = 5
    NON_FINITE = 6


class Goal(NamedTuple):
    """A run ends at a residual norm of `target`, above `ceiling`, or after `limit` steps."""

    target: float
    ceiling: float
    limit: int


IDLE = Goal(0.0, 0.0, 0)  # for a column of a block of vectors that must stay as it is


class Steps(NamedTuple):
    """For each new step of one column its residual norm and, if any, its two coefficients."""

    norms: list[float]
    coefficients: Any
    outcome: Outcome


class Loop(Protocol):
    """Repeats a method's step and applies the stop rule after each, to each column on its own."""

    notes: tuple[str, ...]

    def advance(self, done: list[int], goals: list[Goal], single: bool) -> list[Steps]:
        """Go on from `done` steps for a fraction of a second at most; if `single`, by one step."""


class FiniteTest(Protocol):
    """Looks for NaN and infinity in contiguous arrays, for one thread at a time."""

    def __call__(self, array: Array) -> bool:
        """Whether there is none."""

    def start(self, array: Array) -> None:
        """Without waiting: `passed` has the answer once `Backend.active` has ended."""

    @property
    def passed(self) -> bool: ...


class ApplyWithDots(Protocol):
    def __call__(self, x: Array, y: Array, w: Array = None, sums: Array = None) -> None:
        """``y = A x`` and, given `w`, ``sums = (wᴴy, yᴴy)``."""


class Precondition(Protocol):
    def __call__(self, r: Array, z: Array, sums: Array = None) -> None:
        """``z = M r`` and, if wanted, ``sums = (zᴴr, rᴴr)``."""


class Relaxation(NamedTuple):
    """``t = b − A x``, or ``A x`` without `b`; then ``out = step·weights·t + keep·x + back·out``.

    Without weights the first term is `t`. A term whose factor is zero is not read. `raw`, if
    given, receives `t`. For BSR the weights are blocks, laid out as for `multiply_blocks`.
    """

    b: Array = None
    weights: Array = None
    raw: Array = None
    step: float = 1.0
    keep: float = 0.0
    back: float = 0.0


class CycleMatrix(Protocol):
    """A matrix in whichever layout multiplies fastest. It owns its values."""

    def relax(self, x: Array, out: Array, how: Relaxation) -> None:
        """The product, and what a multigrid cycle does with it, in one pass over the rows."""

    def to_csr(self, with_values: bool = True) -> Csr:
        """The matrix, perhaps as a view of its storage. Unwanted values may be absent."""

    def set_values(self, csr: Csr, scales: Scales = UNSCALED) -> None:
        """Take new values on the same pattern, in place. BSR takes no scales."""


class Matrix(CycleMatrix, Protocol):
    def bind(self, width: int = 1) -> ApplyWithDots:
        """For blocks of the matrix's value type, or vectors of that or of the widened one."""

    def multiply_with_magnitudes(self, x: Array, y: Array, magnitudes: Array) -> None:
        """``y = A x`` and ``magnitudes = |A| |x|``, with |Re| + |Im| for a complex number's."""


class DenseInverse(NamedTuple):
    values: Array
    sum_of_magnitudes: float
    greatest: float


@dataclass(frozen=True)
class TriangleLayout:
    """What is known of a `Csr` that holds one triangle alone, and how to solve with it."""

    lower: bool
    unit: bool = False  # the diagonal is left out and counts as ones; else it is all there
    block: int = 1  # the triangle was cut from full blocks of this size, the diagonal ones too
    groups: tuple[int, ...] | None = None  # bounds of row ranges whose blocks are independent
    single: bool = False  # entries may be stored in single precision
    method: str = "auto"  # anything else only without `groups`


class TriangularSolver(Protocol):
    """An analysed triangle. It may keep the `Csr` that it was made from, and write its values."""

    reads_in_place: bool  # `set_values` takes `sources`

    def solve(self, b: Array, x: Array) -> None:
        """``x = T⁻¹ b``. For vectors it only launches kernels; ``(n, k)`` blocks are in C order."""

    def bind(self, width: int) -> Apply:
        """As `solve`, for blocks of vectors, by launching kernels only. It follows `set_values`."""

    def set_values(self, values: Array, sources: Array = None) -> None:
        """`sources` are positions in `values`, and those of each row are consecutive."""


class ColorOrder(NamedTuple):
    """The rows colour by colour, each row's position among them, and the bounds of the colours."""

    order: Array
    position: Array
    bounds: tuple[int, ...]


class DiagonalTraits(NamedTuple):
    has_one_sign: bool  # its real parts are all positive, or all negative
    dominates_rows: bool


@dataclass(frozen=True)
class FactorPlan:
    """What is known of a `Csr` that is to be factorised, and how to do it."""

    kind: Factorization
    block: int = 1
    groups: tuple[int, ...] | None = None  # bounds of row ranges whose blocks are independent
    boost: Boost | None = None
    method: str = "auto"


class Factorizer(Protocol):
    """An analysed pattern of full blocks with a full diagonal; for IC(0), its lower triangle."""

    checks_factors: bool  # it also reports factors, and inverses of pivots, that are not finite

    def factorize(self, values: Array, given: Array = None) -> int | None:
        """Overwrite `values` with the factors of `given`, or else with their own.

        Return a row of the first block with a bad pivot.
        """


class TridiagonalSolver(Protocol):
    """Made from the three bands, as rows of n entries each: below, on and above the diagonal."""

    def solve(self, b: Array, x: Array) -> None:
        """With pivoting, by launching kernels only. A singular matrix gives infinities or NaN."""

    def bind(self, width: int) -> Apply: ...

    def set_values(self, bands: Array) -> None: ...


class PinnedBuffer(Protocol):
    """Kernels use `array`, and a library that sends messages uses `buffer`; they may be one."""

    array: Array
    buffer: Array

    def to_buffer(self) -> Array:
        """Wait for the device, and return `buffer` with the values of `array`."""

    def from_buffer(self) -> Array:
        """Return `array`, in which later kernels will see the values of `buffer`."""


class Speeds(NamedTuple):
    """Rough costs in seconds, by which methods are compared. They are constants, so choices repeat.

    A matrix counts as its entries plus eight for each row, which stand for the vectors.
    """

    entry: float  # in a step of Jacobi-CG
    launch: float  # of one kernel in a step
    level: float  # of a triangular solve, which waits for the level before
    setup_entry: float  # in the set-up of Jacobi-CG
    setup: float  # the rest of that set-up


class Backend(Protocol):
    """One device. Everything but `name` is used inside `active()`."""

    name: str
    xp: Any  # the array namespace
    shares_host_memory: bool  # so that SciPy can work on its arrays where they lie
    triangular_methods: tuple[str, ...]
    factor_methods: tuple[str, ...]
    multicolor_from_rows: float  # below this, natural order is the faster
    entries_a_launch: int  # a product with so many entries costs as much as starting it
    speeds: Speeds

    def active(self) -> AbstractContextManager[None]:
        """Make this device current, turn its failures into `DeviceError`, and wait for its work."""

    def expect(self, methods: tuple[str, ...], rows: int, dtype: DType) -> None:
        """A solver and a preconditioner of these class names will run; see `ahead.py`."""

    def kernel_store(self) -> KernelStore: ...

    def adopt(self, array: Array, dtype: DType | None = None) -> Array:
        """Any library's array as a contiguous one here; perhaps the same memory."""

    def block_width(self, columns: int) -> int:
        """The width of the blocks in which to solve for that many columns."""

    def vector_block(self, length: int, width: int, dtype: DType) -> Array:
        """Zeros: `width` vectors side by side, in this back end's layout. One is a plain vector."""

    def to_host(self, array: Array) -> Array: ...

    def fetch(self, positions: Array, *arrays: Array) -> list[Array]:
        """A few items of vectors of indices or values, from the host and to it."""

    def assign(self, target: Array, host: Array) -> None:
        """Copy a NumPy array into `target`, allocating nothing."""

    def pinned_buffer(self, length: int, dtype: DType, direct: bool) -> PinnedBuffer:
        """`direct` says that the library can reach a GPU's memory."""

    def finite_test(self) -> FiniteTest: ...

    def to_sparse(self, csr: Csr) -> Any:
        """A copy as this device's SciPy-like CSR object."""

    def are_equal(self, *pairs: tuple[Array, Array]) -> bool:
        """In shape and in value, though a GPU tells 0 from −0."""

    def is_canonical(self, csr: Csr) -> bool:
        """Whether untrusted arrays of the right types and lengths are a valid, finite `Csr`."""

    def from_triplets(self, n: int, rows: Array, columns: Array, values: Array) -> Csr:
        """Sort entries with valid indices, and sum duplicates in a repeatable order."""

    def entry_rows(self, indptr: Array, nnz: int) -> Array:
        """The row of each stored entry."""

    def locate(self, csr: Csr, rows: Array, columns: Array) -> Array:
        """Where each (row, column) is stored, or −1."""

    def take(self, values: Array, positions: Array) -> Array:
        """``values[positions]`` for a value type and 32-bit positions, with a zero for each −1."""

    def first_asymmetry(self, csr: Csr, tolerance: float) -> int | None:
        """The first entry with ``|aᵢⱼ − āⱼᵢ| > tolerance · max(|aᵢⱼ|, √|aᵢᵢ aⱼⱼ|)``."""

    def permute(self, csr: Csr, order: Array, position: Array) -> Csr:
        """The pattern of ``A[order][:, order]``, whose values are positions in `csr`."""

    def triangle(self, csr: Csr, lower: bool, strict: bool, first: int = 0) -> Csr:
        """A triangle of the rows and columns from `first` on. Its values are positions in `csr`."""

    def graph_of_full_blocks(self, csr: Csr, size: int) -> Csr | None:
        """A pattern with an entry for each block, or `None` if a block is only partly stored."""

    def bandwidth(self, csr: Csr) -> int: ...

    def diagonal_traits(self, csr: Csr, share: float) -> DiagonalTraits:
        """It dominates if the rest of each row is at most `share` of it, in magnitudes."""

    def transpose(self, csr: Csr) -> Csr: ...

    def transposed_positions(self, csr: Csr) -> Csr:
        """The pattern of the transpose, whose values are positions in `csr`.

        Entries in column −1 are left out, though the arrays may keep their length.
        """

    def empty_pattern(self, lengths: Array, columns: int) -> Csr:
        """Rows of these 32-bit lengths, whose indices the caller fills in."""

    def product_pattern(self, left: Csr, right: Csr, most_entries: int) -> Csr | None:
        """The pattern of a product, or `None` if it has more entries than that.

        A row of `right` may hold a column more than once.
        """

    def block_product(self, left: Csr, right: Csr, pattern: Csr) -> Csr:
        """The part of a product of BSR matrices that is on `pattern`. Column −1 is ignored."""

    def triple_product(self, R: Csr, A: Csr, P: Csr, most_entries: tuple[int, int]) -> Csr | None:
        """``R A P`` in double precision, or `None` if ``A P`` or it has more entries than that."""

    def aggregate(
        self, graph: Csr, connections: Array, strongest: Array, keys: Array
    ) -> tuple[Array, int]:
        """Each node's aggregate or −1, and their number; see `Strength`. It uses up `keys`."""

    def normalize_aggregates(
        self, aggregates: Array, count: int, mode: Array, sizes: Array
    ) -> tuple[Array, Array]:
        """A column `mode` over the norms of ``sizes · mode`` in its aggregates, and those norms."""

    def invert(self, dense: Array, hermitian: bool) -> DenseInverse | None:
        """In double precision; `None` if it is singular, or perhaps if it needs pivoting."""

    def levels(self, csr: Csr, lower: bool) -> Array:
        """For each row, the longest chain of rows that it waits for in a triangular solve."""

    def color_order(self, csr: Csr) -> ColorOrder | None:
        """Each row in turn takes the least colour that no earlier row among its columns has.

        `None` if an entry then joins two rows of one colour, as one with no mirror may.
        """

    def matrix(self, csr: Csr, dtype: DType | None = None, scales: Scales = UNSCALED) -> Matrix:
        """`dtype` is that of `csr`, or its narrowed one."""

    def block_matrix(self, bsr: Csr, dtype: DType) -> CycleMatrix:
        """It keeps the arrays of `bsr`, and may write to its values."""

    def triangular_solver(self, csr: Csr, layout: TriangleLayout) -> TriangularSolver: ...

    def in_turn(self, first: TriangularSolver, second: TriangularSolver) -> Apply | None:
        """One solve after the other, if there is a quicker way."""

    def tridiagonal_solver(self, bands: Array) -> TridiagonalSolver: ...

    def factorizer(self, csr: Csr, plan: FactorPlan) -> Factorizer:
        """It keeps the indices of `csr`."""

    def solve_batch(self, batch: Batch) -> tuple[Array, Figures]:
        """Each member's `x`, and its figures on the host. Ctrl-C ends it within a few steps."""

    def kernels(
        self, family: type[Family], n: int, dtype: DType, sums: int = 2, width: int = 1
    ) -> Family:
        """Those of a class in `kernels.py`, for vectors of `n` rows.

        `sums` is the most that one kernel adds up. With a `width`, vectors and scalars are blocks,
        and diagonals stay plain vectors.
        """

    def row_kernels(
        self, family: type[Family], csr: Csr, dtype: DType, entries_a_lane: float = 4
    ) -> Family:
        """As `kernels`, for those that walk along the rows of matrices shaped like `csr`."""

    def monitor(self, width: int) -> Array:
        """The stop rule's state. Kernels read the number of steps from it and report faults.

        They leave the correction of a column alone if a fault is there already.
        """

    def loop(
        self,
        step: Callable[[], None],
        monitor: Array,
        square: Array,
        coefficients: Array,
        is_recordable: bool,
        in_pairs: bool,
    ) -> Loop:
        """`step` leaves the squared residual norm in `square`, and is harmless on zeros.

        `in_pairs` allows one idle step after the last, where that spares overhead.
        """


def exhaustion(device: str, error: MemoryError) -> DeviceError:
    """What to raise in the place of `error`."""
    # The frames of the failed set-up would keep its arrays alive as long as the error.
    entry = error.__traceback__
    while entry is not None:
        entry.tb_next, entry = None, entry.tb_next
    return DeviceError(
        f"{device} ran out of memory: {str(error).rstrip('.')}. Free some memory, or use "
        "single precision, a lighter preconditioner, a smaller GMRES restart or another device."
    )
