"""What can be learnt of a system in about the time of a few products, on its own device."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType, widened
from krylovgpu.backends.protocol import Backend
from krylovgpu.inputs.functions import UserFunction
from krylovgpu.inputs.properties import first_asymmetric_entry, only_triangle, take_diagonal

Diagonal = Literal["positive", "negative", "mixed", "with zeros"]

_SAMPLE_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 10_000, 8, 256
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fall in step with no grid
# Where rows sum to a larger share of their diagonal, Jacobi needs few steps at any size.
_ELLIPTIC_ROW_SUM = 0.02
_DOMINANT_REST = 1.05
_ROUNDING = 4  # in units of eps: what assembly leaves of a sum that should be zero


@dataclass(frozen=True)
class Traits:
    hermitian: bool
    diagonal: Diagonal = "mixed"
    # These three come from a sample of rows; a wrong guess costs time, never the answer.
    dominant: bool = False  # the diagonal is about as large as the rest of its row, or larger
    elliptic: bool = False  # most rows sum to almost nothing, as in diffusion or elasticity
    across: float = 0  # about how many points the mesh is across, or fewer
    annihilates_constants: bool = False  # A and Aᴴ both do, to rounding
    triangle: str = ""  # "lower" or "upper", if the other one holds only zeros

    @property
    def one_signed(self) -> bool:
        return self.diagonal in ("positive", "negative")


def traits_of(backend: Backend, csr: Csr, dtype: DType) -> tuple[Traits, Csr]:
    """The traits for a solve in `dtype`, and `csr`, marked if it was found Hermitian."""
    if csr.nnz == 0:
        return Traits(hermitian=True, diagonal="with zeros"), csr
    hermitian = first_asymmetric_entry(backend, csr) is None
    with np.errstate(all="ignore"):
        (pivots, sums, sizes), band, is_one_sided = _sample_rows(backend, csr)
        noise = _ROUNDING * float(np.finfo(dtype).eps)
        traits = Traits(
            hermitian,
            _kind_of_diagonal(backend, csr),
            dominant=bool(np.mean(sizes <= (1 + _DOMINANT_REST) * pivots) >= 0.95),
            elliptic=bool(np.mean(sums <= _ELLIPTIC_ROW_SUM * pivots) >= 0.25),
            across=max(csr.n / band, csr.n ** (1 / 3)),
            annihilates_constants=bool((sums <= noise * sizes).all())
            and _rows_sum_to_zero(backend, csr, noise)
            and (hermitian or _rows_sum_to_zero(backend, backend.transpose(csr), noise)),
            triangle=only_triangle(backend, csr) if is_one_sided and not hermitian else "",
        )
    return traits, replace(csr, found_hermitian=hermitian)


def probe(backend: Backend, function: UserFunction, dtype: DType) -> Traits:
    """An operator is taken for Hermitian if ``uᴴ(A v) = (A u)ᴴv`` for two random vectors."""
    xp, wide = backend.xp, widened(dtype)
    u, v = backend.adopt(np.random.default_rng(0).standard_normal((2, function.n)), wide)
    Au, Av = xp.empty((2, function.n), wide)
    function.apply(backend, u, Au, dtype)
    function.apply(backend, v, Av, dtype)
    with np.errstate(all="ignore"):
        gap, size = abs(xp.vdot(u, Av) - xp.vdot(Au, v)), xp.linalg.norm(Av)
        return Traits(hermitian=bool(gap <= float(np.finfo(dtype).eps) ** 0.5 * size))


def product(backend: Backend, csr: Csr, x: Array) -> Array:
    """By the back end's own kernel, whose sums repeat bit for bit."""
    y = backend.xp.empty(csr.n, csr.dtype)
    backend.matrix(csr).bind()(backend.adopt(x, csr.dtype), y)
    return y


def _kind_of_diagonal(backend: Backend, csr: Csr) -> Diagonal:
    diagonal = take_diagonal(backend, csr)
    real = diagonal.real
    if float(real.min()) > 0:
        return "positive"
    if float(real.max()) < 0:
        return "negative"
    return "mixed" if diagonal.all() else "with zeros"


def _sample_rows(backend: Backend, csr: Csr) -> tuple[Array, float, bool]:
    """Of some rows, on the host: ``|aᵢᵢ|``, ``|Σⱼ aᵢⱼ|`` and ``Σⱼ |aᵢⱼ|``.

    Then their usual band, and whether they are all on one side of the diagonal.
    """
    count = min(csr.n, _MOST_ROWS, max(_FEWEST_ROWS, _SAMPLE_ENTRIES * csr.n // csr.nnz))
    rows = (np.arange(count) * _GOLDEN_RATIO % 1 * csr.n).astype(np.int32)
    starts, ends = backend.to_host(csr.indptr[backend.adopt(np.stack([rows, rows + 1]))])
    owners = np.repeat(np.arange(count), ends - starts)
    positions = backend.adopt(np.arange(len(owners)) + (ends - np.cumsum(ends - starts))[owners])
    columns, values = (backend.to_host(array[positions]) for array in (csr.indices, csr.values))
    totals = np.zeros((3, count), widened(csr.dtype))
    terms = [values * (columns == rows[owners]), values, abs(values)]
    for total, term in zip(totals, terms, strict=True):
        np.add.at(total, owners, term.astype(total.dtype))
    distances = np.sort(np.append(abs(columns - rows[owners]), 1))
    offsets = (columns - rows[owners])[values != 0]
    is_one_sided = not (offsets > 0).any() or not (offsets < 0).any()
    return abs(totals), max(1, int(distances[len(distances) * 9 // 10])), is_one_sided


def _rows_sum_to_zero(backend: Backend, csr: Csr, noise: float) -> bool:
    csr, ones = csr.astype(widened(csr.dtype)), backend.xp.ones(csr.n)
    sums, sizes = (product(backend, A, ones) for A in (csr, csr.with_values(abs(csr.values))))
    return bool((abs(sums) <= noise * sizes).all())
