"""What methods require of a matrix: a diagonal, and symmetry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.backends import first_true
from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.backends.shared.rows import as_square
from krylovgpu.errors import FIRST_ROW, InputError, PivotKind, ZeroPivotError
from krylovgpu.inputs.vectors import first_non_finite

_NEEDS = "needs a Hermitian (if real, symmetric) matrix"
_COMPLEX_SYMMETRIC = "complex symmetric is not Hermitian"
_CAUSES = {
    "structural": "no diagonal entry is stored in row {row}",
    "numerical": "the pivot in row {row} is zero, or too small to divide by",
    "negative": "the pivot in row {row} is negative",
}


def zero_pivot(user: str, row: int, kind: PivotKind, remedy: str) -> ZeroPivotError:
    row += FIRST_ROW.get()
    cause = _CAUSES[kind].format(row=row)
    return ZeroPivotError(f"{user}: {cause} (rows count from 0). {remedy}", row, kind)


def diagonal_positions(backend: Backend, csr: Csr) -> Array:
    """Where each row's diagonal entry is stored, or −1."""
    rows = backend.xp.arange(csr.n, dtype=np.int32)
    return backend.locate(csr, rows, rows)


def take_diagonal(backend: Backend, csr: Csr) -> Array:
    return backend.take(csr.values, diagonal_positions(backend, csr))


def require_diagonal(
    backend: Backend, csr: Csr, user: str, remedy: str, callers_row: Callable[[int], int] = int
) -> Array:
    """Where each row's diagonal entry is stored; none may be missing."""
    positions = diagonal_positions(backend, csr)
    row = first_true(positions < 0)
    if row is not None:
        raise zero_pivot(user, callers_row(row), "structural", remedy)
    return positions


def invert_pivots(backend: Backend, pivots: Array, user: str, remedy: str) -> Array:
    with np.errstate(all="ignore"):
        inverses = 1 / pivots
    row = first_non_finite(backend, inverses)
    if row is not None:
        raise zero_pivot(user, row, "numerical", remedy)
    return inverses


def asymmetry_tolerance(dtype: DType) -> float:
    return float(np.finfo(dtype).eps) ** (2 / 3)


def is_hermitian(backend: Backend, csr: Csr) -> bool:
    """But for rounding, judged against each entry and its two diagonal entries."""
    return csr.found_hermitian or _is_within(backend, csr, asymmetry_tolerance(csr.dtype))


def is_exactly_hermitian(backend: Backend, csr: Csr) -> bool:
    return _is_within(backend, csr, 0.0)


def _is_within(backend: Backend, csr: Csr, tolerance: float) -> bool:
    return not ranks_of(csr).any(
        _asymmetry(backend, as_square(backend, csr), tolerance) is not None
    )


def _asymmetry(backend: Backend, square: Csr, tolerance: float) -> int | None:
    return backend.first_asymmetry(square, tolerance) if square.nnz else None


def only_triangle(backend: Backend, csr: Csr) -> str:
    """``"upper"`` or ``"lower"``, if all that is off the diagonal lies there; else nothing."""
    rows, held, columns = backend.entry_rows(csr.indptr, csr.nnz), csr.values != 0, csr.indices
    if csr.halo:
        is_earlier = (columns >= csr.n) & (columns < csr.n + csr.halo.below)
        columns = backend.xp.where(is_earlier, -1, columns)
    above, below = (
        ranks_of(csr).any((held & side).any()) for side in (columns > rows, columns < rows)
    )
    return "" if above == below else "upper" if above else "lower"


def global_numbers(csr: Csr, *positions: int) -> list[int]:
    """Of rows or columns of a square matrix, which may be a rank's part or its diagonal block."""
    if csr.halo:
        return csr.halo.to_global(np.array(positions)).tolist()
    return [FIRST_ROW.get() + position for position in positions]


def require_hermitian(backend: Backend, name: str, csr: Csr, user: str) -> Csr:
    """`csr`, marked so that nothing tests it again. On ranks, call it inside `agreeing`."""
    if is_hermitian(backend, csr):
        return replace(csr, found_hermitian=True)
    if triangle := only_triangle(backend, csr):
        raise InputError(
            f"{user} {_NEEDS}, but {name} holds only its {triangle} triangle. "
            f"Store both triangles, as in {name} + {name}.conj().T - diags({name}.diagonal()), "
            "with diags from scipy.sparse or cupyx.scipy.sparse."
        )
    seen = as_square(backend, csr)
    position = _asymmetry(backend, seen, asymmetry_tolerance(csr.dtype))
    if position is None or position >= csr.nnz:  # the rank that owns the entry names it
        return csr
    row, column = backend.entry_rows(csr.indptr, csr.nnz)[position], csr.indices[position]
    mirror = int(backend.locate(seen, *(backend.xp.reshape(each, 1) for each in (column, row)))[0])
    values = seen.values[position], seen.values[mirror] if mirror >= 0 else 0
    raise _not_hermitian(user, name, global_numbers(csr, int(row), int(column)), *values)


def _not_hermitian(user: str, name: str, place: list[int], value: Any, mirror: Any) -> InputError:
    """`value` is a NumPy or CuPy scalar, and `mirror` the entry across the diagonal from it."""
    entry, opposite = f"{name}{place}", f"{name}{place[::-1]}"
    difference = abs(complex(value) - complex(mirror))
    if entry == opposite:
        fault = f"{entry} is {value}, which is not real: {_COMPLEX_SYMMETRIC}"
    elif difference <= asymmetry_tolerance(value.dtype) * abs(complex(value)):
        fault = f"{entry} and {opposite} are both {value}, not conjugates: {_COMPLEX_SYMMETRIC}"
    else:
        fault = f"{entry} is {value} and {opposite} is {mirror}"
    return InputError(
        f"{user} {_NEEDS}, but {fault}. Use GMRES or BiCGStab, as in "
        f"kg.GMRES({name}, preconditioner=kg.ILU0()), or pass check=False if the fault is only "
        "noise."
    )
