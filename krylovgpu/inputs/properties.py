"""What methods require of a matrix: a diagonal, and symmetry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from krylovgpu.backends.arrays import Array, Csr, DType
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import FIRST_ROW, InputError, PivotKind, ZeroPivotError
from krylovgpu.inputs.vectors import first_non_finite, first_true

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


def first_asymmetric_entry(backend: Backend, csr: Csr) -> int | None:
    """Beyond rounding, judged against the entry and its two diagonal entries."""
    if csr.found_hermitian:
        return None
    return backend.first_asymmetry(csr, asymmetry_tolerance(csr.dtype))


def is_exactly_hermitian(backend: Backend, csr: Csr) -> bool:
    return backend.first_asymmetry(csr, 0.0) is None


def only_triangle(backend: Backend, csr: Csr) -> str:
    """``"upper"`` or ``"lower"``, if all that is off the diagonal lies there; else nothing."""
    rows, held = backend.entry_rows(csr.indptr, csr.nnz), csr.values != 0
    above, below = (bool((held & side).any()) for side in (csr.indices > rows, csr.indices < rows))
    return "" if above == below else "upper" if above else "lower"


def require_hermitian(backend: Backend, name: str, csr: Csr, user: str) -> Csr:
    """`csr`, marked so that nothing tests it again."""
    position = first_asymmetric_entry(backend, csr)
    if position is None:
        return replace(csr, found_hermitian=True)
    if triangle := only_triangle(backend, csr):
        raise InputError(
            f"{user} {_NEEDS}, but {name} holds only its {triangle} triangle. "
            f"Store both triangles, as in {name} + {name}.conj().T - diags({name}.diagonal()), "
            "with diags from scipy.sparse or cupyx.scipy.sparse."
        )
    rows = backend.entry_rows(csr.indptr, csr.nnz)
    row, column = rows[position : position + 1], csr.indices[position : position + 1]
    mirror = int(backend.locate(csr, column, row)[0])
    first, values = (
        FIRST_ROW.get(),
        (csr.values[position], csr.values[mirror] if mirror >= 0 else 0),
    )
    raise not_hermitian(user, name, first + int(row[0]), first + int(column[0]), *values)


def not_hermitian(
    user: str, name: str, row: int, column: int, value: Any, mirror: Any
) -> InputError:
    """`value` is a NumPy or CuPy scalar, and `mirror` the entry across the diagonal from it."""
    entry, opposite = f"{name}[{row}, {column}]", f"{name}[{column}, {row}]"
    difference = abs(complex(value) - complex(mirror))
    if row == column:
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
