"""What can be learnt of a matrix in about the time of a few products, on its own device.

Symmetry and the diagonal are tested in full. The rest comes from samples, and only when a rule
asks for it; a wrong guess costs time, never the answer. Ranks that share a matrix all come to the
same traits, so long as they ask for them together.
"""

import math
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from krylovgpu.auto import physics
from krylovgpu.auto.hints import Hints
from krylovgpu.auto.mesh import Mesh, mesh_of
from krylovgpu.backends.arrays import Csr, DType, widened
from krylovgpu.backends.kernels import Residual
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared import products
from krylovgpu.backends.shared.rows import on_first_rank
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.properties import is_hermitian, only_triangle, take_diagonal
from krylovgpu.preconditioners.coupled.cells import Cells, find_pressure
from krylovgpu.sparse import algebra
from krylovgpu.sparse.blocks import detect_block_size, detect_components
from krylovgpu.sparse.dissection import Fill, dense_from, estimate_fill
from krylovgpu.sparse.null_vectors import ROUNDING
from krylovgpu.sparse.sampling import Extent, Rows, spread, total_rows

LARGEST_BLOCK = 8
_SAMPLE_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 3000, 32, 128
# Where rows sum to a larger share of their diagonal, Jacobi needs few steps at any size.
_ELLIPTIC_ROW_SUM = 0.02
_DAMPED_WAVELENGTHS = 0.7  # over the damping: a wave has then lost a digit
_DOMINANT_REST, _UNEVEN, _NARROW_BAND = 1.05, 100, 16


class Diagonal(NamedTuple):
    """How many of its entries are of each kind. An empty row counts as none of them."""

    positive: int
    negative: int
    others: int  # with no real part
    zeros: int
    empty_rows: int


class Traits:
    """Of a stored matrix, for a solve in `dtype`. Use them inside `backend.active()`."""

    def __init__(self, backend: Backend, csr: Csr, dtype: DType, hints: Hints) -> None:
        self.backend, self.dtype, self.hints, self.ranks = backend, dtype, hints, ranks_of(csr)
        whole = Extent.of(csr)
        self.n, self.nnz = whole
        # The busiest rank sets the pace, and the first one's device stands for all.
        self.share = Extent(*self.ranks.max((csr.nnz, csr.n))[::-1])
        self.speeds, self.is_multicolor = self.ranks.gather(
            (backend.speeds, self.share.n >= backend.multicolor_from_rows)
        )[0]
        self.hermitian, self.has_axes = is_hermitian(backend, csr), hints.is_for_solid(csr)
        self.csr = replace(csr, found_hermitian=self.hermitian)
        counts = self.ranks.sum(np.array(_count_diagonal(backend, csr)))
        self.diagonal = Diagonal(*counts.tolist())
        self.was_found_indefinite = False

        count = min(_MOST_ROWS, max(_FEWEST_ROWS, int(_SAMPLE_ENTRIES / max(whole.mean_length, 1))))
        rows = Rows.of(backend, csr, spread(min(count, self.n), self.n), dense_from(self.n))
        values = rows.values.astype(widened(csr.dtype))
        self._largest = largest = np.zeros(len(rows.numbers))
        np.maximum.at(largest, rows.owners, abs(values))
        values /= np.maximum(largest, 1e-300)[rows.owners]  # so that no sum overflows
        self._rows, is_diagonal = rows._replace(values=values), rows.columns == rows.rows
        sizes = abs(values)
        self._pivots, self._sizes = rows.sums(sizes * is_diagonal), rows.sums(sizes)
        self._sums = rows.sums(values)

    @property
    def kind(self) -> tuple[object, ...]:
        """While an update leaves these alone, the choice of a method still stands."""
        signs = tuple(map(bool, self.diagonal))
        return self.hermitian, signs, self.elliptic, bool(self._wave_number), self.floats

    def keep_findings(self, old: "Traits") -> None:
        """Those that took time, of a matrix on the same pattern."""
        self.was_found_indefinite = old.was_found_indefinite
        vars(self).update(
            {k: v for k, v in vars(old).items() if k in ("mesh", "fill", "curl_curl")}
        )

    @property
    def one_signed(self) -> bool:
        counts = self.diagonal
        return not (counts.zeros or counts.others) and bool(counts.positive) != bool(
            counts.negative
        )

    @property
    def definite(self) -> bool:
        """As far as is known."""
        is_doubtful = self.was_found_indefinite or self.wavelengths >= 1
        return self.hermitian and self.one_signed and not is_doubtful

    @cached_property
    def dominant(self) -> bool:
        """The diagonal is about as large as the rest of its row, or larger."""
        return _share(self._sizes <= (1 + _DOMINANT_REST) * self._pivots) >= 0.95

    @cached_property
    def elliptic(self) -> bool:
        """Many rows sum to almost nothing, as in diffusion or elasticity."""
        return _share(abs(self._sums) < _ELLIPTIC_ROW_SUM * self._pivots) >= 0.25

    @property
    def uneven(self) -> bool:
        """The rows differ widely in size, as under jumps in a coefficient or a graded mesh."""
        return bool(self._largest.max() > _UNEVEN * self._largest.min())

    @property
    def narrow(self) -> bool:
        """The band is so narrow that incomplete factors are nearly complete."""
        return bool(abs(self._rows.columns - self._rows.rows).max(initial=0) <= _NARROW_BAND)

    @cached_property
    def floats(self) -> bool:
        """`A` and its adjoint annihilate the constants, to rounding."""
        backend, noise = self.backend, ROUNDING * float(np.finfo(self.dtype).eps)
        is_whole = self._rows.lengths <= dense_from(self.n)
        if not (self.nnz and (abs(self._sums) <= noise * self._sizes)[is_whole].all()):
            return False
        found = backend.xp.zeros(1, np.int32)
        for A in [self.csr] if self.hermitian else [self.csr, products.adjoint(backend, self.csr)]:
            kernels = backend.row_kernels(Residual, A, A.dtype, entries_a_lane=1)  # for any hubs
            kernels.find_imbalance(A.indptr, A.values, noise, found)
        return not self.ranks.any(backend.to_host(found)[0])

    @cached_property
    def triangle(self) -> str:
        """``"lower"`` or ``"upper"``, if the other one holds only zeros."""
        offsets = (self._rows.columns - self._rows.rows)[self._rows.values != 0]
        if self.hermitian or ((offsets > 0).any() and (offsets < 0).any()):
            return ""
        return only_triangle(self.backend, self.csr)

    @cached_property
    def mesh(self) -> Mesh:
        return mesh_of(self.backend, self.csr, self._rows)

    @cached_property
    def fill(self) -> Fill:
        whole = on_first_rank(self.backend, self.csr)
        return self.ranks.gather(estimate_fill(self.backend, whole) if whole else Fill(0, 0))[0]

    @cached_property
    def bordered(self) -> bool:
        """A few rows are dense, as those of Lagrange multipliers often are."""
        dense = int((self.backend.xp.diff(self.csr.indptr) > dense_from(self.n)).sum())
        return 0 < self.ranks.sum(dense) < self.n / 100

    @cached_property
    def saddle(self) -> bool:
        """A minority of the diagonal is zero or of the other sign, and no cells explain that."""
        counts = self.diagonal
        constraints = counts.zeros + min(counts.positive, counts.negative)
        if not 0 < constraints <= self.n / 2:
            return False
        if self.n <= physics.FEWEST_ROWS:
            return self.hermitian or counts.zeros > 0
        return self.hermitian or (not self.reservoir and self._mirrors.stored >= 0.8)

    @property
    def convective(self) -> bool:
        """Its lack of symmetry is more than a constraint's sign, or a few unit rows."""
        return not self.hermitian and self._mirrors.alike < 0.8

    @cached_property
    def _mirrors(self) -> physics.Mirrors:
        return physics.mirrors_of(self.backend, self.csr)

    @cached_property
    def solid(self) -> Cells | None:
        """The nodes of a solid, whose couplings between components cancel."""
        if self.one_signed and (found := physics.displacements(self._rows, self.n)):
            return Cells(*found)
        return None

    @cached_property
    def cells(self) -> Cells:
        """The blocks of the pattern, or those that the user named."""
        backend, csr, given = self.backend, self.csr, int(self.hints.block_size or 0)
        found = detect_block_size(backend, csr, LARGEST_BLOCK)
        if found == 1 and given != 1 and self.n > physics.FEWEST_ROWS:
            count = detect_components(backend, csr, [given] if given else range(2, 5))
            if count > 1:
                return Cells(count, interleaved=False)
        return Cells(given if given > 1 else found)

    @cached_property
    def reservoir(self) -> tuple[Cells, int] | None:
        """The cells of a reservoir Jacobian, and the place of the pressure in them."""
        if self.hermitian or self.n <= physics.FEWEST_ROWS:
            return None
        guesses = [self.cells] if self.cells.size > 1 else []
        if not (guesses or (self.one_signed and self.elliptic)):  # blocks may be sparse inside
            guesses = [Cells(*each) for each in product(range(2, 5), (True, False))]
        guesses = [each for each in guesses if self.n % each.size == 0]
        return find_pressure(self.backend, self.csr, guesses) if guesses else None

    @cached_property
    def _wave_number(self) -> float:
        if not self.one_signed:
            return 0.0
        sign = 1 if self.diagonal.positive else -1
        return physics.wave_number(sign * self._sums.real, self._pivots, self.csr.dtype)

    @property
    def wavelengths(self) -> float:
        """About how many fit across the mesh; 0 unless the rows look like Helmholtz's."""
        return self._wave_number and self._wave_number * self.mesh.across / (2 * math.pi)

    @cached_property
    def reach_of_waves(self) -> float:
        """The share of the mesh that a wave crosses before damping in the medium has ended it."""
        if not self.wavelengths:
            return 1.0
        damping = np.median(abs(self._sums.imag)) / np.median(abs(self._sums.real))
        return 1 / max(1.0, float(damping) * self.wavelengths / _DAMPED_WAVELENGTHS)

    @cached_property
    def curl_curl(self) -> bool:
        is_odd = self.one_signed and not (self.elliptic or self.dominant or self.solid)
        return is_odd and physics.has_local_null_vectors(self.backend, self.csr)


def seems_hermitian(backend: Backend, function: UserFunction, dtype: DType) -> bool:
    """Whether ``uᴴ(A v) = (A u)ᴴv`` for two random vectors."""
    xp, wide = backend.xp, widened(dtype)
    u, v = backend.adopt(np.random.default_rng(0).standard_normal((2, function.n)), wide)
    Au, Av = xp.empty((2, function.n), wide)
    function.apply(backend, u, Au, dtype)
    function.apply(backend, v, Av, dtype)
    with np.errstate(all="ignore"):
        gap, size = abs(xp.vdot(u, Av) - xp.vdot(Au, v)), xp.linalg.norm(Av)
        return bool(gap <= float(np.finfo(dtype).eps) ** 0.5 * size)


def _share(mask: np.typing.NDArray[np.bool_]) -> float:
    return np.count_nonzero(mask) / max(len(mask), 1)


def _count_diagonal(backend: Backend, csr: Csr) -> Diagonal:
    """In this rank's rows."""
    if csr.nnz == 0:
        return Diagonal(0, 0, 0, 0, csr.n)
    diagonal = take_diagonal(backend, csr)
    if float(diagonal.real.min()) > 0:
        return Diagonal(csr.n, 0, 0, 0, 0)
    masks = diagonal.real > 0, diagonal.real < 0, diagonal == 0
    positive, negative, zeros = (int(mask.sum()) for mask in masks)
    empty = int((backend.xp.diff(csr.indptr) == 0).sum()) if zeros else 0
    if 0 < zeros - empty < total_rows(csr) / 20:  # too few for a pressure; perhaps stored zeros
        sizes = Csr(csr.indptr, csr.indices, abs(csr.values), columns=csr.width)
        empty = int((algebra.row_sums(backend, sizes) == 0).sum())
    return Diagonal(positive, negative, csr.n - positive - negative - zeros, zeros - empty, empty)
