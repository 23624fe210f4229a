"""What `LU` and `ILUT` share of SuperLU, which SciPy wraps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.preconditioners.ilu.factors import TrianglePair
from krylovgpu.triangular.triangle import Triangle

_REVEALING_SHIFT = 1e-9


def complete(B: Any, **settings: Any) -> Any:
    from scipy.sparse.linalg import splu

    return _unless_singular(splu, B, settings)


def incomplete(B: Any, **settings: Any) -> Any:
    from scipy.sparse.linalg import spilu

    return _unless_singular(spilu, B, settings)


def _unless_singular(factorize: Callable[..., Any], B: Any, settings: dict[str, Any]) -> Any:
    """`None` at a zero pivot."""
    try:
        return factorize(B, **settings)
    except RuntimeError as error:
        if "singular" in str(error):
            return None
        raise MemoryError(str(error)) from None  # its only other complaint


def row_of_zero_pivot(B: Any, factorize: Callable[[Any], Any]) -> int:
    """SuperLU does not say where; a tiny shift leaves a tiny pivot there."""
    from scipy.sparse import eye_array

    lu = factorize((B + _REVEALING_SHIFT * eye_array(B.shape[0])).tocsc())
    return int(abs(B.diagonal() if lu is None else lu.U.diagonal()[lu.perm_r]).argmin())


def has_long_lines(B: Any) -> bool:
    """Minimum degree gives less fill, but takes quadratic time on those; COLAMD sets them aside."""
    lengths = np.diff(B.indptr) + np.bincount(B.indices, minlength=B.shape[0])
    return bool(lengths.max() > max(5000, 10 * np.sqrt(B.shape[0])))


def triangles(backend: Backend, lu: Any, dtype: DType) -> TrianglePair:
    """SuperLU keeps columns, in no order. They are turned into rows on the device."""
    xp, parts = backend.xp, []
    for factor in (lu.L, lu.U):
        indptr, rows = (
            backend.adopt(a, np.dtype(np.int32)) for a in (factor.indptr, factor.indices)
        )
        parts.append(
            (rows, backend.entry_rows(indptr, len(rows)), backend.adopt(factor.data, dtype))
        )
    is_below = parts[0][0] > parts[0][1]
    both = (xp.concatenate([lower[is_below], upper]) for lower, upper in zip(*parts, strict=True))
    return pair_of(backend, backend.from_triplets(lu.shape[0], *both))


def pair_of(backend: Backend, factors: Csr) -> TrianglePair:
    """From ``L − I + U``."""
    lower = Triangle.of(backend, factors, lower=True, unit=True)
    return TrianglePair(backend, lower, Triangle.of(backend, factors, lower=False), factors.values)
